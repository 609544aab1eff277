//! From the exporters' text to busy, idle or unknown, and to notices and stops.

use admitd_quota::activity::rules::{Notices, Overdue, Step};
use admitd_quota::activity::{Round, readings};
use admitd_quota::meter::Billing;
use admitd_webhooks::view::View;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{NOW, engine, thing, view};

const UTIL: &str = "DCGM_FI_DEV_GPU_UTIL";
const ENGINE: &str = "DCGM_FI_PROF_GR_ENGINE_ACTIVE";
const OURS: &str = r#"namespace="team",pod="p""#;

fn pod(gpus: u32, owner: Option<&str>) -> Value {
    let spec = json!({"nodeName": "n1", "containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus}}}]});
    json!({"is": "pod p", "uid": true, "owner": owner, "spec": spec})
}

fn cluster(state: Vec<Value>) -> View {
    view(&engine(json!({})), &state.into_iter().map(thing).collect::<Vec<_>>())
}

/// One round in which only the exporter of `node` answers.
pub fn scrape(view: &mut View, namespace: &str, node: &str, text: &str, now: Timestamp) {
    let mut round = Round::default();
    round.add(
        node,
        readings::read(text).unwrap_or_default(),
        view.usage_view().unwrap(),
    );
    let activity = round.activity_in(namespace, view.usage_view().unwrap(), &Billing::default(), now);
    view.usage_mut().unwrap().set_activity(namespace, activity);
}

/// A name, labels and a value. `@` stands for the labels of the Pod `p`.
type Line<'a> = (&'a str, &'a str, &'a str);

/// What the Pod `p` with `gpus` is after a scrape of `lines`.
fn state(gpus: u32, lines: &[Line]) -> &'static str {
    let line = |(name, labels, value): &Line| format!("{name}{{{}}} {value}\n", labels.replace('@', OURS));
    let mut view = cluster(vec![pod(gpus, None)]);
    scrape(
        &mut view,
        "team",
        "n1",
        &lines.iter().map(line).collect::<String>(),
        NOW,
    );
    let known = view.usage().unwrap().activity().get("team");
    match known.and_then(|known| known.workloads.values().next()) {
        Some(own) if own.idle_since.is_some() => "idle",
        Some(own) if own.gpus.busy > 0 => "busy",
        _ => "unknown",
    }
}

#[test]
fn a_gpu_is_idle_only_if_every_signal_that_it_has_says_so() {
    let (card, second) = (r#"UUID="a",@"#, r#"UUID="b",@"#);
    let (slice, other_slice) = (
        r#"UUID="a",GPU_I_ID="1",@"#,
        r#"UUID="a",GPU_I_ID="2",namespace="team",pod="q""#,
    );
    let amd = r#"gpu_id="0",@"#;
    let cases: &[(&str, u32, &[Line], &str)] = &[
        ("both low", 1, &[(UTIL, card, "0"), (ENGINE, card, "0.0099")], "idle"),
        ("1 %", 1, &[(UTIL, card, "1")], "busy"),
        ("before Volta", 1, &[(UTIL, card, "0")], "idle"),
        (
            "a stuck profiler",
            1,
            &[(UTIL, card, "98"), (ENGINE, card, "0.000000")],
            "busy",
        ),
        (
            "video",
            1,
            &[(UTIL, card, "0"), ("DCGM_FI_DEV_DEC_UTIL", card, "35")],
            "busy",
        ),
        ("video alone", 1, &[("DCGM_FI_DEV_ENC_UTIL", card, "0")], "unknown"),
        ("memory alone", 1, &[("DCGM_FI_DEV_FB_USED", card, "0")], "unknown"),
        (
            "a loaded model",
            1,
            &[(UTIL, card, "0"), ("DCGM_FI_DEV_FB_USED", card, "70000")],
            "idle",
        ),
        (
            "a blank value",
            1,
            &[(UTIL, card, "9223372036854775794"), (ENGINE, card, "0")],
            "unknown",
        ),
        (
            "not a number",
            1,
            &[(UTIL, card, "NaN"), (ENGINE, card, "0")],
            "unknown",
        ),
        ("MIG without a profiler", 1, &[(UTIL, slice, "0")], "unknown"),
        ("a busy slice", 1, &[(UTIL, slice, "0"), (ENGINE, slice, "0.4")], "busy"),
        (
            "beside a busy slice",
            1,
            &[(ENGINE, slice, "0"), (ENGINE, other_slice, "0.9")],
            "idle",
        ),
        (
            "time-sliced",
            1,
            &[(UTIL, card, "0"), (UTIL, r#"UUID="a",namespace="team",pod="q""#, "70")],
            "busy",
        ),
        (
            "one of two is busy",
            2,
            &[(UTIL, card, "0"), (UTIL, second, "70")],
            "busy",
        ),
        (
            "one of two has no series",
            2,
            &[(UTIL, card, "0"), (ENGINE, card, "0")],
            "unknown",
        ),
        (
            "the older labels",
            1,
            &[(UTIL, r#"UUID="a",pod_namespace="team",pod_name="p""#, "0")],
            "idle",
        ),
        (
            "a free GPU",
            1,
            &[(UTIL, r#"UUID="a",namespace="",pod="""#, "0")],
            "unknown",
        ),
        (
            "an earlier Pod of the name",
            1,
            &[(UTIL, r#"UUID="a",pod_uid="old",@"#, "0")],
            "unknown",
        ),
        ("AMD", 1, &[("gpu_gfx_activity", amd, "0")], "idle"),
        ("AMD with its prefix", 1, &[("amd_gpu_gfx_activity", amd, "12")], "busy"),
        (
            "AMD's first partition",
            1,
            &[("gpu_gfx_activity", r#"gpu_id="0",namespace="",pod="""#, "0")],
            "unknown",
        ),
        (
            "a neighbour's labels",
            1,
            &[(UTIL, r#"UUID="a",pod_namespace="rival",pod_name="x",@"#, "0")],
            "unknown",
        ),
        (
            "or the same twice",
            1,
            &[(UTIL, r#"UUID="a",@,namespace="rival",pod="x""#, "0")],
            "unknown",
        ),
        (
            "a broken line",
            1,
            &[(UTIL, card, "0"), (ENGINE, "UUID=", "0.9")],
            "unknown",
        ),
    ];
    for (name, gpus, lines, expected) in cases {
        assert_eq!(state(*gpus, lines), *expected, "{name}");
    }
}

fn minutes(count: i64) -> Timestamp {
    NOW + SignedDuration::from_mins(count)
}

fn reading(percent: u32) -> String {
    format!("{UTIL}{{UUID=\"a\",{OURS}}} {percent}\n")
}

fn with_rule(idle: Value, workload: Value, owner: Option<&str>) -> View {
    let top = json!({"is": "cluster-quota top", "spec": {"idle": idle}});
    let team = json!({"is": "cluster-quota team", "spec": {"parent": "top", "namespaces": ["team"]}});
    cluster(vec![top, team, workload, pod(1, owner)])
}

fn job() -> Value {
    json!({"is": "job j", "uid": true, "spec": {"template": {"spec": pod(1, None)["spec"]}}})
}

fn overdue(view: &View, may_stop: bool, minute: i64) -> Vec<Overdue> {
    view.usage_view().unwrap().overdue_in("team", may_stop, minutes(minute))
}

#[test]
fn any_busy_or_unknown_interval_starts_the_clock_anew() {
    let mut view = with_rule(json!({"after": "2h", "action": "Stop"}), job(), Some("job j"));
    let mut notices = Notices::default();
    for (minute, node, percent, expected) in [
        (0, "n1", 0, None),
        (119, "n1", 0, None),
        (120, "n1", 0, Some(Step::Notify)),
        (149, "n1", 5, None),
        (150, "n1", 0, None),
        (269, "another Node", 0, None),
        (270, "n1", 0, None),
        (390, "n1", 0, Some(Step::Notify)),
        (419, "n1", 0, None),
        (420, "n1", 0, Some(Step::Stop)),
    ] {
        scrape(&mut view, "team", node, &reading(percent), minutes(minute));
        let due = notices.due(overdue(&view, true, minute), minutes(minute)).pop();
        assert_eq!(due.as_ref().map(|(_, step)| *step), expected, "minute {minute}");
        due.into_iter()
            .for_each(|(overdue, _)| notices.give(overdue, minutes(minute)));
    }
}

#[test]
fn only_what_has_a_safe_switch_is_stopped_and_only_if_asked() {
    let stop = json!({"after": "1m", "action": "Stop"});
    let including = |what| json!({"after": "1m", "action": "Stop", "include": [what]});
    let service =
        json!({"is": "isvc s", "uid": true, "spec": {"predictor": {"model": pod(1, None)["spec"]["containers"][0]}}});
    let slice = format!("{ENGINE}{{UUID=\"a\",GPU_I_ID=\"1\",{OURS}}} 0\n");
    let set = |when_scaled| {
        let spec = json!({"template": job()["spec"]["template"], "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled}});
        json!({"is": "stateful-set s", "uid": true, "spec": spec})
    };
    for (name, rule, workload, owner, text, may_stop, is_stopped) in [
        ("a Job", stop.clone(), job(), Some("job j"), reading(0), true, true),
        (
            "without allowStop",
            stop.clone(),
            job(),
            Some("job j"),
            reading(0),
            false,
            false,
        ),
        (
            "by default",
            json!({"after": "1m"}),
            job(),
            Some("job j"),
            reading(0),
            true,
            false,
        ),
        (
            "claims that stay",
            stop.clone(),
            set("Retain"),
            Some("stateful-set s"),
            reading(0),
            true,
            true,
        ),
        (
            "claims that would go",
            stop.clone(),
            set("Delete"),
            Some("stateful-set s"),
            reading(0),
            true,
            false,
        ),
        ("a bare Pod", stop.clone(), job(), None, reading(0), true, false),
        (
            "a slice",
            stop.clone(),
            job(),
            Some("job j"),
            slice.clone(),
            true,
            false,
        ),
        (
            "an included slice",
            including("MIGSlices"),
            job(),
            Some("job j"),
            slice,
            true,
            true,
        ),
        (
            "a service",
            stop,
            service.clone(),
            Some("isvc s"),
            reading(0),
            true,
            false,
        ),
        (
            "an included service",
            including("ModelServices"),
            service,
            Some("isvc s"),
            reading(0),
            true,
            true,
        ),
    ] {
        let mut view = with_rule(rule, workload, owner);
        scrape(&mut view, "team", "n1", &text, NOW);
        let stops: Vec<bool> = overdue(&view, may_stop, 1)
            .iter()
            .map(|own| own.notice.is_some())
            .collect();
        assert_eq!(stops, [is_stopped], "{name}");
    }
}
