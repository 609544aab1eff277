#!/usr/bin/env bash
# Usage: run.sh TESTS PROGRAM IMAGE [SCENARIO...]
# Gathers what the node tests need, and runs them: on the kind cluster named in KIND, else on a node under QEMU.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
tests=$1
program=$2
image=$3
shift 3

# What an upgrade is tried from.
released=83c4ed0925b798a27bb0998e3d05baa0a8c93a8a
cache="${XDG_CACHE_HOME:-$HOME/.cache}/admitd"
release="$cache/release-$released"
guest="$cache/guest"

if [ -z "${KIND:-}" ]; then
  if [ "$(id -u)" != 0 ]; then
    echo "The node needs root, for a network namespace. To use a kind cluster instead, set KIND to its name." >&2
    exit 1
  fi
  for needed in qemu-system-x86_64 cpio mke2fs ip modprobe apt-get; do
    command -v "$needed" >/dev/null || {
      echo "$needed is missing. The node needs Debian, with qemu-system-x86, cpio, e2fsprogs, iproute2 and kmod." >&2
      exit 1
    }
  done
  [ -e "$guest/complete" ] || "$here/fetch-guest.sh" "$guest"
fi

if [ ! -e "$release/image.tar" ]; then
  mkdir -p "$release"
  git archive "$released" | tar --extract --directory="$release"
  # It only has to start and answer, so it is not optimized.
  (cd "$release" && CARGO_PROFILE_DEV_STRIP=true CARGO_PROFILE_DEV_DEBUG=0 cargo build --quiet --locked --bin admitd --target-dir target)
  image/build.sh "$release/target/debug/admitd" localhost/admitd:released "$release/image.tar"
  rm -rf "$release/target"
fi

export ADMITD_TEST_PROGRAM=$program ADMITD_TEST_RELEASED_CHART="$release/manifests/chart"
if [ -n "${KIND:-}" ]; then
  docker build --tag localhost/admitd:test .
  docker pull busybox:1.37
  docker tag busybox:1.37 localhost/busybox:test
  kind load docker-image --name "$KIND" localhost/admitd:test localhost/busybox:test
  kind load image-archive --name "$KIND" "$release/image.tar"
  KUBECONFIG=$(mktemp)
  export KUBECONFIG
  kind export kubeconfig --name "$KIND"
  exec "$tests" "$@"
fi

# There is no way out of the network namespace, so programs are installed first.
"$tests" --install
ADMITD_TEST_GUEST=$guest ADMITD_TEST_IMAGES="$image:$release/image.tar:$guest/busybox.tar" exec unshare --net "$tests" "$@"
