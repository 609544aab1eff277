//! A cluster with one real node: containerd and a kubelet in a QEMU guest, whose files are in `testkit/node`.
//!
//! It has neither kube-proxy nor DNS. So the API server itself has the address of the Service `kubernetes`,
//! and calls a webhook at its Pods' addresses.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::controllers::start_component;
use crate::servers::API_ADDRESS;
use crate::{ControlPlane, Process, program, run};

/// All of it stops when this is dropped.
pub struct NodeCluster {
    pub guest: Process,
    _components: [Process; 2],
    pub plane: ControlPlane,
}

impl NodeCluster {
    /// `guest` is what `fetch-guest.sh` has made. The Node appears a minute or so after this returns.
    pub fn start(guest: &Path, images: &[PathBuf]) -> Self {
        set_up_network();
        let plane = ControlPlane::for_node();
        let root_ca = format!("--root-ca-file={}", plane.certificate().display());
        let signing_key = format!("--service-account-private-key-file={}", plane.signing_key().display());
        // Under emulation, a busy kubelet is not a dead one.
        let manager = [&root_ca, &signing_key, "--node-monitor-grace-period=20m"];
        Self {
            guest: boot(guest, &make_disk(&plane, guest, images), &plane.path("guest.log")),
            _components: [
                start_component(&plane, "kube-controller-manager", &manager),
                start_component(&plane, "kube-scheduler", &[]),
            ],
            plane,
        }
    }
}

fn ip(line: &str) -> String {
    run(Command::new("ip").args(line.split(' ')), "").ok()
}

fn set_up_network() {
    assert_eq!(ip("address show up"), "", "this needs a new network namespace");
    ip("link set lo up");
    ip(&format!("address add {API_ADDRESS}/32 dev lo"));
    ip("tuntap add guest mode tap");
    ip("address add 10.90.1.1/24 dev guest");
    ip("link set guest up");
    ip("route add 10.90.2.0/24 via 10.90.1.2");
}

fn make_disk(plane: &ControlPlane, guest: &Path, images: &[PathBuf]) -> PathBuf {
    let root = plane.path("root");
    let ours = Path::new(env!("CARGO_MANIFEST_DIR")).join("node/root/.");
    let mut copy = Command::new("cp");
    fs::create_dir_all(root.join("images")).unwrap();
    run(copy.arg("--archive").args([&guest.join("root/."), &ours, &root]), "").ok();
    fs::copy(program("kubelet"), root.join("usr/bin/kubelet")).unwrap();
    fs::copy(plane.certificate(), root.join("etc/kubernetes/ca.crt")).unwrap();
    for (index, image) in images.iter().enumerate() {
        fs::copy(image, root.join(format!("images/{index}.tar"))).unwrap();
    }
    let disk = plane.path("disk");
    let mut format = Command::new("mke2fs");
    run(
        format.args(["-q", "-t", "ext4", "-d"]).args([&root, &disk]).arg("6G"),
        "",
    )
    .ok();
    fs::remove_dir_all(root).unwrap();
    disk
}

fn boot(guest: &Path, disk: &Path, log: &Path) -> Process {
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.args(["-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "3G"]);
    qemu.args(["-nographic", "-no-reboot"]);
    qemu.arg("-kernel").arg(guest.join("vmlinuz"));
    qemu.arg("-initrd").arg(guest.join("initramfs.cpio"));
    qemu.args(["-append", "console=ttyS0 panic=-1 quiet mitigations=off"]);
    qemu.arg("-drive")
        .arg(format!("if=virtio,format=raw,cache=unsafe,file={}", disk.display()));
    qemu.args(["-netdev", "tap,id=host,ifname=guest,script=no,downscript=no"]);
    qemu.args(["-device", "virtio-net-pci,netdev=host,romfile="]);
    Process::spawn(&mut qemu, log)
}
