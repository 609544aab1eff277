apiVersion: v1
kind: Config
current-context: guest
contexts:
  - {name: guest, context: {cluster: host, user: kubelet}}
clusters:
  - {name: host, cluster: {server: "https://10.90.0.1", certificate-authority: ca.crt}}
users:
  - {name: kubelet, user: {token: admin}}
