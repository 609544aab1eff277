#!/bin/sh
# Usage: root-fs.sh PROGRAM FOLDER
# Fills FOLDER with all that the image holds: the program, the C libraries that it links, and the CAs for outside services.
set -eu
program=$1
folder=$2

mkdir -p "$folder"
ldd "$program" | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory="$folder"
cp --parents --dereference /etc/ssl/certs/ca-certificates.crt "$folder"
cp "$program" "$folder/admitd"
chmod -R u=rwX,go=rX "$folder"
