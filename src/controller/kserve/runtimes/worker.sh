# Starts a worker of a multi-node vLLM, and passes its arguments on.
# Workers are Pods of a Deployment and have no index. All see the same addresses behind their
# Service, so each takes its place among them as its rank. The head is rank 0.
set -eu

workers=$((PIPELINE_PARALLEL_SIZE - 1))
attempts=30

while [ "$attempts" -gt 0 ]; do
  addresses=$(getent ahosts "$WORKER_SVC" | cut -d ' ' -f 1 | LC_ALL=C sort -u)
  count=0
  rank=
  for address in $addresses; do
    count=$((count + 1))
    if [ "$address" = "$POD_IP" ]; then
      rank=$count
    fi
  done

  # With an address missing or left over, two workers could take the same rank.
  if [ -n "$rank" ] && [ "$count" -eq "$workers" ]; then
    exec vllm serve /mnt/models --served-model-name="$ISVC_NAME" \
      --headless --node-rank="$rank" --master-addr="$HEAD_SVC" "$@"
  fi
  attempts=$((attempts - 1))
  sleep 1
done

echo "no rank: $WORKER_SVC should have $workers addresses, $POD_IP among them, but has: ${addresses:-none}" >&2
exit 1
