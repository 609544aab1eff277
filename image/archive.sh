#!/bin/sh
# Usage: archive.sh FOLDER CONFIG NAME ARCHIVE
# Writes an image of one layer, as `docker save` would. CONFIG is a JSON file with its user and its command.
# The same files give the same archive.
set -eu
folder=$1
config=$2
name=$3
archive=$4

pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"; }

case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) architecture=$(uname -m) ;;
esac

parts=$(mktemp -d)
trap 'rm -rf "$parts"' EXIT
pack --file="$parts/layer.tar" --directory="$folder" .
digest=$(sha256sum "$parts/layer.tar" | cut -d ' ' -f 1)
cat >"$parts/config.json" <<END
{
  "os": "linux",
  "architecture": "$architecture",
  "config": $(cat "$config"),
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}
}
END
cat >"$parts/manifest.json" <<END
[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["$name"]}]
END
pack --file="$archive" --directory="$parts" config.json layer.tar manifest.json
