key=$(printf %s "$POD_IP" | tr : -)
left=500
# The CAs come last, so that they are no older than the certificate.
for pair in "$key:tls.pem" ca.crt:ca.crt; do
  from="/etc/ray-secret/${pair%:*}"
  to="/etc/ray/tls/${pair#*:}"
  until [ -f "$from" ] && [ -s "$from" ]; do
    if [ "$left" -le 0 ]; then
      echo "gave up waiting for $from; is the ray-tls reconciler of admitd running?" >&2
      exit 1
    fi
    left=$((left - 1))
    sleep 1
  done
  if ! { cp "$from" "$to" && chmod 0644 "$to"; }; then
    echo "cannot copy $from to $to" >&2
    exit 1
  fi
done
