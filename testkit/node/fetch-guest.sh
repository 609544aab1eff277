#!/usr/bin/env bash
# Usage: fetch-guest.sh FOLDER
# Unpacks Debian's kernel and container runtime for the node. Nothing is installed on this host.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
rm -rf "$1"
mkdir -p "$1"
cd "$1"

unpack() {
  local folder=$1
  shift
  apt-get -qq -o APT::Sandbox::User=root download "$@"
  for package in ./*.deb; do
    dpkg-deb --extract "$package" "$folder"
    rm "$package"
  done
}

unpack root busybox-static containerd containernetworking-plugins libc6 libseccomp2 runc
unpack kernel "$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2; exit }')"
busybox=$(find root -type f -name busybox -path '*bin/*')
mv kernel/boot/vmlinuz-* vmlinuz

# The first stage only loads the drivers, each after those that it needs, and mounts the disk.
mkdir -p initramfs/{bin,dev,disk,drivers}
[ -e kernel/lib ] || ln -s usr/lib kernel/lib
version=$(basename kernel/lib/modules/*)
depmod --basedir kernel "$version"
number=10
modprobe --dirname "$PWD/kernel" --set-version "$version" --show-depends --all virtio_pci virtio_blk virtio_net overlay veth |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
  while read -r driver; do
    cp "$driver" "initramfs/drivers/$((number++))-$(basename "$driver")"
  done
cp "$busybox" initramfs/bin/busybox
cp "$here/first-stage.sh" initramfs/init
(cd initramfs && find . | cpio --create --format=newc --quiet) >initramfs.cpio

# The image of the sandboxes, and of the Pods that the tests run.
mkdir -p busybox/bin
cp "$busybox" busybox/bin/busybox
for applet in cat sh sleep tr cp chmod printf; do
  ln -s busybox "busybox/bin/$applet"
done
echo '{"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 1d & wait"]}' >busybox.json
"$here/../../image/archive.sh" busybox busybox.json localhost/busybox:test busybox.tar

[ -e root/bin/busybox ] || install -D "$busybox" root/bin/busybox
rm -rf kernel initramfs busybox busybox.json
touch complete
