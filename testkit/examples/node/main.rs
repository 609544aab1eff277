//! `make test-node`: the chart, in Pods, on a real node. `testkit/node/run.sh` starts this.
//!
//! The scenarios share one cluster, and each leaves it without admitd or with the current one. This is an
//! example, not a test, so that `cargo test` needs neither root nor QEMU.

mod callers;
mod cluster;
mod lifecycle;
mod memory;
mod quota;
mod ray;
mod spare;
mod writes;

use std::time::Instant;

use admitd_testkit::program;

use self::cluster::Cluster;

type Scenario = fn(&Cluster);

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if wanted == ["--install"] {
        for name in ["kube-apiserver", "kubelet", "helm", "prometheus"] {
            program(name);
        }
        return;
    }
    let scenarios: [(&str, Scenario); 9] = [
        ("upgrade", lifecycle::upgrade_and_roll_back),
        ("install", lifecycle::install_reconfigure_and_evict),
        ("broken-config", lifecycle::refuse_a_broken_config),
        ("callers", callers::tell_prometheus_from_a_tenant),
        ("ray", ray::get_certificates),
        ("quota", quota::hold_the_cap_and_meter_it),
        ("spare", spare::lend_and_take_back),
        ("memory", memory::stay_under_the_limit),
        ("uninstall", lifecycle::uninstall),
    ];
    for name in &wanted {
        assert!(
            scenarios.iter().any(|(own, _)| own == name),
            "no scenario is named {name}"
        );
    }
    let started = Instant::now();
    let cluster = Cluster::start();
    println!("the node is ready after {} s", started.elapsed().as_secs());
    for (name, scenario) in scenarios {
        if wanted.is_empty() || wanted.iter().any(|own| own == name) {
            let started = Instant::now();
            scenario(&cluster);
            println!("{name} ... ok ({} s)", started.elapsed().as_secs());
        }
    }
}
