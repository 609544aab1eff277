#!/bin/sh
# Usage: build.sh PROGRAM NAME ARCHIVE
# Writes the image that the Dockerfile describes, without a container engine.
set -eu
here=$(dirname "$0")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
"$here/root-fs.sh" "$1" "$root"
"$here/archive.sh" "$root" "$here/config.json" "$2" "$3"
