# The chart with its defaults, for `kubectl apply -k`. Put the name of your image here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - admitd.yaml
images:
  - name: admitd
    newName: admitd
