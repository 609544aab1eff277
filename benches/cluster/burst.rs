//! A burst that fills its quota to the last GPU, beside ResourceQuota.

use std::time::Instant;

use admitd_testkit::measure::{heading, median};
use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Pair, in_parallel};
use serde_json::json;

use crate::idle::IdleWebhook;
use crate::{launch, new_namespace};

/// The milliseconds of 200 admitted creates from 32 clients.
fn burst(contender: &Contender) -> f64 {
    let Contender { plane, impose, .. } = contender;
    let team = new_namespace(plane);
    impose(plane, &team);
    let started = Instant::now();
    in_parallel(200, 32, |index| {
        plane.create(&gpu_pod(&team, &format!("s{index}"), 1)).ok();
    });
    started.elapsed().as_secs_f64() * 1e3
}

fn impose_nothing(_: &ControlPlane, _: &str) {}

pub fn impose_resource_quota(plane: &ControlPlane, team: &str) {
    let limit = |count: &str| json!({"requests.nvidia.com/gpu": count});
    let quota = named("v1", "ResourceQuota", team, "quota").with_spec(json!({"hard": limit("200")}));
    plane.create(&quota).ok();
    // There is no controller to do this.
    let status = json!({"status": {"hard": limit("200"), "used": limit("0")}});
    plane.patch_at(&quota, "status", status).ok();
    plane.until_admitted(&gpu_pod(team, "probe", 1));
}

fn impose_gpu_quota(plane: &ControlPlane, team: &str) {
    plane.create(&quota(team, 200)).ok();
    plane.until(&quota(team, 200), |quota| quota["status"].is_object());
}

struct Contender<'a> {
    title: &'static str,
    plane: &'a ControlPlane,
    impose: fn(&ControlPlane, &str),
}

impl<'a> Contender<'a> {
    fn new(title: &'static str, plane: &'a ControlPlane, impose: fn(&ControlPlane, &str)) -> Self {
        Self { title, plane, impose }
    }
}

/// The first of `contenders` is ResourceQuota.
fn compare_bursts(title: &str, contenders: &[Contender]) {
    const WARM_UP: usize = 3;
    let mut millis = vec![Vec::new(); contenders.len()];
    // They take turns, since the speed of a shared machine drifts.
    for _ in 0..WARM_UP + 15 {
        for (contender, millis) in contenders.iter().zip(&mut millis) {
            millis.push(burst(contender));
        }
    }

    heading(title, "quota | ms | ÷ ResourceQuota");
    let built_in = median(&millis[0][WARM_UP..]);
    for (Contender { title, .. }, millis) in contenders.iter().zip(&millis) {
        let millis = median(&millis[WARM_UP..]);
        println!("| {title} | {millis:.0} | {:.2} |", millis / built_in);
    }
}

pub fn pods() {
    let [plain, idle, with_one, with_two] = [(); 4].map(|()| ControlPlane::start());
    let _idle = IdleWebhook::start(&idle, &pod("team", "probe"));
    let launch = launch();
    let _one = launch.start_behind(&with_one);
    let _two = Pair::start(&with_two, launch);
    let contenders = [
        Contender::new("ResourceQuota", &plain, impose_resource_quota),
        Contender::new("none", &plain, impose_nothing),
        Contender::new("a webhook that does nothing", &idle, impose_nothing),
        Contender::new("admitd, one replica", &with_one, impose_gpu_quota),
        Contender::new("admitd, two replicas", &with_two, impose_gpu_quota),
    ];
    compare_bursts("200 admitted GPU Pods from 32 clients", &contenders);
}
