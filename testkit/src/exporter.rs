//! Stand-ins for the exporters of GPU metrics. Each has NVIDIA's usual port, on a loopback address of its own.

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::objects::{With, gpus_of, namespace, pod};
use crate::{Api, Mock};

/// One of the namespaces in which admitd looks for exporters by default.
pub const NAMESPACE: &str = "gpu-operator";
const PORT: u16 = 9400;

pub fn listen() -> TcpListener {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let bind = |_| {
        let [_, _, high, low] = TRIED.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        TcpListener::bind((Ipv4Addr::new(127, 94, high, low), PORT)).ok()
    };
    (0..1 << 16).find_map(bind).expect("no loopback address is free")
}

/// Stores a running Pod in `namespace` that looks like the exporter of `node`.
pub fn add_pod(api: &Api, namespace: &str, node: &str, ip: IpAddr) {
    let name = format!("exporter-{}", ip.to_string().replace('.', "-"));
    let pod = pod(namespace, &name).labelled("app", "nvidia-dcgm-exporter");
    api.create(&pod.with_spec(json!({"nodeName": node}))).ok();
    let status = json!({"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}});
    api.patch_at(&pod, "status", status).ok();
}

/// A listener that admitd takes for the exporter of `node`.
pub fn listen_for(api: &Api, node: &str) -> TcpListener {
    let listener = listen();
    // It may exist already.
    api.create(&namespace(NAMESPACE));
    add_pod(api, NAMESPACE, node, listener.local_addr().unwrap().ip());
    listener
}

/// The exporter of `node`, which serves its state.
pub fn start(api: &Api, node: &str, text: String) -> Mock<String> {
    Mock::start_on(listen_for(api, node), text, |text, _| (200, text.clone()))
}

/// The lines in which dcgm-exporter says that each GPU of `pod` is in use for `percent` of the time.
pub fn series(pod: &Value, percent: u32) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
    let of_gpu = |index| {
        let labels = format!(
            r#"gpu="{index}",UUID="GPU-{name}-{index}",device="nvidia{index}",modelName="NVIDIA H100 80GB HBM3",container="main",namespace="{namespace}",pod="{name}""#
        );
        let active = f64::from(percent) / 100.0;
        format!(
            "DCGM_FI_DEV_GPU_UTIL{{{labels}}} {percent}\nDCGM_FI_DEV_ENC_UTIL{{{labels}}} 0\nDCGM_FI_DEV_DEC_UTIL{{{labels}}} 0\n\
             DCGM_FI_DEV_FB_USED{{{labels}}} 61234\nDCGM_FI_PROF_GR_ENGINE_ACTIVE{{{labels}}} {active:.6}\n"
        )
    };
    (0..gpus_of(pod)).map(of_gpu).collect()
}
