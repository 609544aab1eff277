#!/bin/busybox sh
# shellcheck shell=sh
# The node's initramfs: from the kernel to the disk.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs devtmpfs /dev
for driver in /drivers/*; do
  insmod "$driver"
done
until mount -t ext4 /dev/vda /disk; do
  sleep 1
done
exec switch_root /disk /init
