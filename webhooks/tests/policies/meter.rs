//! The meter: what it books, how it stores that, and the budgets that it feeds.

mod billed;
mod rig;
mod runs;
mod takeover;

use std::collections::BTreeMap;

use admitd_core::k8s::object::Object;
use admitd_quota::api::gpu_usage::{GpuUsage, Group};
use admitd_quota::api::month::Month;
use serde_json::{Value, json};

use self::rig::{Records, Replica, config, finished, pod, time, with};
use crate::harness::{admit, engine, thing};

#[track_caller]
fn assert_seconds(records: &Records, expected: Value) {
    let expected: BTreeMap<String, f64> = serde_json::from_value(expected).unwrap();
    assert_eq!(records.seconds(), expected);
}

fn insert(leader: &mut Replica, short: Value) {
    let object = thing(short);
    let text = object.json.to_string();
    leader.view.insert(object.group, object.kind, &text).unwrap();
}

#[test]
fn format_2_is_written_and_read_as_released() {
    let state = [
        json!({"is": "namespace /team", "labels": {"cost-center": "cc-7", "other": "x"}}),
        json!({"is": "namespace /kube-system", "metadata": {"uid": "c1a55e5"}}),
        json!({"is": "cluster-quota unit", "spec": {"namespaces": ["team"]}}),
        json!({"is": "quota cap", "spec": {"namespaceRef": "team", "gpuCount": 9}}),
    ];
    let uid = |uid: &str| json!({"metadata": {"uid": format!("00000000-0000-4000-8000-{uid}")}});
    let running = with(pod("chat", 2, -86_400), uid("aaaaaaaaaaaa"));
    let ended = with(finished(pod("job", 1, 0), 90), uid("bbbbbbbbbbbb"));
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &state, &[running.clone(), pod("lost", 1, 0)], 0);
    leader.billing.labels = vec!["cost-center".into()];
    leader.billing.prices.insert("h100".into(), 2.5.into());
    leader.flush(&mut records, 60);
    leader.list(&[running, ended], 65);
    leader.flush(&mut records, 100);

    let released: Value = serde_json::from_str(include_str!("meter/format-2.json")).unwrap();
    let written: Vec<_> = records.0.values().map(|(manifest, _)| manifest).collect();
    assert_eq!(json!(written), released);
    assert_eq!(records.all()[0].manifest(Some("1")), released[1]);

    let later = with(released[1].clone(), json!({"spec": {"format": 3, "groups": "changed"}})).to_string();
    let fault = GpuUsage::read(&Object::parse(&later).unwrap()).unwrap_err();
    assert!(fault.to_string().contains("it has format 3"), "{fault}");
}

#[test]
fn the_model_is_the_first_that_fits_the_request_and_the_node() {
    let both = json!([{"resources": {"limits": {"nvidia.com/gpu": 1, "nvidia.com/mig-1g.10gb": 3, "amd.com/gpu": 2}}}]);
    let claims = json!({"containers": [], "resourceClaims": [{"resourceClaimName": "shared"}]});
    let pods = [
        with(pod("mixed", 0, 0), json!({"spec": {"containers": both}})),
        with(pod("elsewhere", 1, 0), json!({"spec": {"nodeName": "plain"}})),
        with(pod("pending", 1, 0), json!({"spec": {"nodeName": null}})),
        with(pod("share", 0, 0), json!({"annotations": {"gpu-fraction": "0.25"}})),
        with(pod("claims", 0, 0), json!({"spec": claims})),
        pod("ordinary", 0, 0),
    ];
    let request = json!({"exactly": {"deviceClassName": "gpu.nvidia.com", "count": 4}});
    let claim = json!({"is": "claim shared", "spec": {"devices": {"requests": [request]}}});
    let mut records = Records::default();
    Replica::new(&records, &[claim], &pods, 0).flush(&mut records, 10);
    let expected = json!({
        "pods/claims h100 2026-12-31": 40,
        "pods/elsewhere unknown 2026-12-31": 10,
        "pods/mixed h100 2026-12-31": 10,
        "pods/mixed slice 2026-12-31": 30,
        "pods/mixed unknown 2026-12-31": 20,
        "pods/share h100 2026-12-31": 2.5,
    });
    assert_seconds(&records, expected);
}

#[test]
fn use_is_booked_under_the_root_and_at_the_price_of_its_time() {
    let template = json!({"spec": pod("", 1, 0)["spec"]});
    let state = [
        json!({"is": "deployment web", "uid": true, "spec": {"template": template}}),
        json!({"is": "replica-set web-1", "uid": true, "owner": "deployment web", "spec": {"template": template}}),
    ];
    let pods = [
        with(pod("a", 1, 0), json!({"owner": "replica-set web-1"})),
        with(pod("b", 1, 0), json!({"owner": "job gone"})),
    ];
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &state, &pods, 0);
    leader.billing.prices.insert("h100".into(), 2.0.into());
    leader.advance(1800);
    leader.billing.prices.insert("h100".into(), 10.0.into());
    leader.view = crate::harness::view(&engine(config()), &[]);
    leader.flush(&mut records, 3600);
    let expected = json!({"deployments.apps/web h100 2026-12-31": 3600, "jobs.batch/gone h100 2026-12-31": 3600});
    assert_seconds(&records, expected);
    let spend = leader.meter.consumption_of("team", Month::at(time(0)), &leader.billing);
    assert_eq!(json!(spend), json!({"gpuHours": 2.0, "cost": 12.0}));
}

#[test]
fn no_way_of_ending_gives_time_back() {
    let ending_at = |name: &str, at| with(pod(name, 1, 0), json!({"metadata": {"deletionTimestamp": time(at)}}));
    let evicted = json!({"status": {
        "phase": "Failed",
        "initContainerStatuses": [{"state": {"terminated": {"finishedAt": time(1)}}}],
        "containerStatuses": [{"state": {"terminated": {"finishedAt": null}}}],
    }});
    let pods = [
        ending_at("cut", 1_000_000),
        ending_at("stuck", 500),
        pod("evicted", 1, 0),
        pod("crashing", 1, 0),
    ];
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &[], &pods, 0);
    leader.flush(&mut records, 1000);
    leader.put(&ending_at("cut", 1), 2000);
    let waiting = json!({"status": {"containerStatuses": [{"state": {"waiting": {}}}]}});
    leader.put(&with(pod("crashing", 1, 0), with(evicted.clone(), waiting)), 2000);
    leader.put(&with(pod("evicted", 1, 0), evicted), 2000);
    leader.put(&finished(ending_at("stuck", 500), 1900), 2000);
    leader.flush(&mut records, 3000);
    let expected = json!({
        "pods/crashing h100 2026-12-31": 2000,
        "pods/cut h100 2026-12-31": 2000,
        "pods/evicted h100 2026-12-31": 2000,
        "pods/stuck h100 2026-12-31": 500,
    });
    assert_seconds(&records, expected);
}

#[test]
fn a_pod_that_went_unseen_leaves_a_gap_in_each_month_and_is_not_counted_again_if_it_comes_back() {
    let mut records = Records::default();
    Replica::new(&records, &[], &[pod("a", 1, 0)], 0).flush(&mut records, 100);
    let mut next = Replica::new(&records, &[], &[], 9000);
    next.flush(&mut records, 9000);
    let gaps: Vec<_> = records.all().into_iter().flat_map(|record| record.gaps).collect();
    let gap = |from, to| json!({"from": time(from), "to": time(to), "pods": 1});
    assert_eq!(json!(gaps), json!([gap(100, 7200), gap(7200, 9000)]));

    next.put(&pod("a", 1, 0), 9010);
    next.flush(&mut records, 9010);
    let expected = json!({"pods/a h100 2026-12-31": 100, "pods/a h100 2027-01-01": 310});
    assert_seconds(&records, expected);
}

#[test]
fn a_tenant_cannot_make_a_record_large() {
    let long = |index: i64| format!("{index:0>250}");
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &[json!({"is": "namespace /team"})], &[], 0);
    leader.put(&pod("big", 8, 0), 0);
    for round in 0..60 {
        let now = round * 100;
        let quota = json!({"is": format!("quota {}", long(round)), "spec": {"namespaceRef": "team", "gpuCount": 1}});
        insert(&mut leader, quota);
        for index in round * 20..(round + 1) * 20 {
            leader.put(&finished(pod(&long(index), 1, now), now + 10), now + 100);
        }
        leader.advance(now + 100);
    }
    leader.flush(&mut records, 6000);
    let seconds = records.seconds();
    assert_eq!(seconds.values().sum::<f64>(), f64::from(8 * 6000 + 1200 * 10));
    assert_eq!(seconds["pods/big h100 2026-12-31"], 8.0 * 6000.0);
    assert_eq!(seconds.len(), 201);
    assert_eq!(seconds["other h100 2026-12-31"], 1001.0 * 10.0);
    let (manifest, _) = records.0.values().last().unwrap();
    assert!(manifest.to_string().len() < 256 << 10);
}

#[test]
fn a_budget_is_spent_by_its_own_namespaces_and_the_next_month_lifts_it() {
    // The view's clock stands in January.
    let january = 7200;
    let quotas = [
        json!({"is": "cluster-quota unit", "spec": {"namespaces": ["team"], "budget": {"gpuHours": 10}}}),
        json!({"is": "cluster-quota rest", "spec": {"default": true, "budget": {"gpuHours": 2}}}),
    ];
    let namespaces = ["team", "busy", "idle"].map(|name| json!({"is": format!("namespace /{name}")}));
    let pods = [
        pod("team/a", 5, 0),
        pod("busy/a", 1, 0),
        finished(pod("idle/a", 1, 0), january + 60),
    ];
    let mut leader = Replica::new(&Records::default(), &[&quotas[..], &namespaces].concat(), &pods, 0);
    leader.advance(january + 2 * 3600);
    let updates = |leader: &Replica| {
        leader
            .meter
            .consumption_by_quota(time(january + 2 * 3600), &leader.billing)
            .updates(leader.view.usage().unwrap())
    };
    for update in updates(&leader) {
        assert!(update.changes_verdicts);
        let quota = &quotas[usize::from(update.quota == "rest")];
        insert(
            &mut leader,
            with(quota.clone(), json!({"status": {"spent": update.spent}})),
        );
    }
    assert_eq!(updates(&leader).len(), 0);

    let engine = engine(config());
    let denial = |leader: &Replica, namespace: &str| {
        let review = thing(pod(&format!("{namespace}/new"), 1, 0)).review(None, &Value::Null);
        admit(&engine, review, &leader.view).0.denial().unwrap_or_default()
    };
    assert!(denial(&leader, "team").contains("budget.gpuHours of ClusterGPUQuota unit is 10, and 10.00 is spent"));
    assert!(denial(&leader, "busy").contains("budget.gpuHours of ClusterGPUQuota rest is 2, and 2.00 is spent"));
    assert_eq!(denial(&leader, "idle"), "");

    let revision = leader.view.usage().unwrap().revision();
    leader.view.pass_time("2027-01-31T23:59:59Z".parse().unwrap());
    assert!(denial(&leader, "team").contains("wait until 2027-02-01"));
    leader.view.pass_time("2027-02-01T00:00:00Z".parse().unwrap());
    assert_eq!([denial(&leader, "team"), denial(&leader, "busy")], ["", ""]);
    assert!(leader.view.usage().unwrap().revision() > revision);
}

#[test]
fn a_grace_period_that_overflows_gives_no_time_back() {
    let deletion =
        json!({"deletionTimestamp": "1759-05-02T04:46:15Z", "deletionGracePeriodSeconds": 9_999_999_999_i64});
    let deleted = with(pod("train", 1, 0), json!({"metadata": deletion}));
    let mut records = Records::default();
    Replica::new(&records, &[], &[pod("train", 1, 0)], 0).flush(&mut records, 100);
    Replica::new(&records, &[], &[deleted], 100).flush(&mut records, 150);
    assert_seconds(&records, json!({"pods/train h100 2026-12-31": 150}));
}

#[test]
fn a_tenants_own_quotas_take_no_use_off_the_cost_centre() {
    let state = [
        json!({"is": "namespace /team", "labels": {"cost-center": "cc-7"}}),
        json!({"is": "quota admitd-system/limit", "spec": {"namespaceRef": "team", "gpuCount": 8}}),
    ];
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &state, &[pod("train", 1, 0)], 0);
    leader.billing.labels = vec!["cost-center".into()];
    for second in 1..=50 {
        let own = thing(json!({"is": format!("quota own-{}", 99 - second), "spec": {"namespaceRef": "team"}}));
        leader.view.insert(own.group, own.kind, &own.json.to_string()).unwrap();
        leader.flush(&mut records, second);
    }
    let groups = records.all().remove(0).groups;
    assert!((30..40).contains(&groups.len()), "{} groups", groups.len());
    for group in groups {
        assert_eq!(group.tags.labels["cost-center"], "cc-7");
        assert!(group.tags.quotas.contains(&"admitd-system/limit".into()));
    }
}

#[test]
fn a_record_of_format_1_keeps_its_totals_and_its_month_goes_on() {
    let released: Value = serde_json::from_str(include_str!("meter/format-1.json")).unwrap();
    let mut records = Records::default();
    records
        .0
        .insert((Month::at(time(0)), "team".into()), (released.clone(), 1));
    let mut expected = json!({
        "pods/chat h100 2026-12-30": 14_400,
        "pods/chat h100 2026-12-31": 158_600,
        "pods/job h100 2026-12-31": 90,
        "pods/lost h100 2026-12-31": 60,
    });
    assert_seconds(&records, expected.clone());

    let uid = |uid: &str| json!({"metadata": {"uid": uid}});
    let running = with(pod("chat", 2, -86_400), uid("aaaaaaaaaaaa"));
    let ended = with(finished(pod("job", 1, 0), 90), uid("bbbbbbbbbbbb"));
    Replica::new(&records, &[], &[running, ended], 150).flush(&mut records, 150);
    expected["pods/chat h100 2026-12-31"] = json!(158_600 + 2 * 50);
    assert_seconds(&records, expected);
    assert_eq!(json!(records.gaps()), released["spec"]["gaps"]);

    let mut free = released;
    free["spec"]["groups"][0]["workloads"][0]["hourlyCost"] = json!(0.0);
    let record = GpuUsage::read(&Object::parse(&free.to_string()).unwrap()).unwrap();
    let prices: Vec<_> = record.groups[0]
        .workloads
        .iter()
        .map(|usage| usage.hourly_cost)
        .collect();
    assert_eq!(json!(prices), json!([null, 2.5, 2.5]));
}

#[test]
fn the_month_so_far_takes_a_late_label_and_a_new_quota_but_not_an_old_one() {
    let quota = |name: &str, created: i64| {
        let spec = json!({"namespaceSelector": {"matchLabels": {"cost-center": name}}});
        json!({"is": format!("cluster-quota {name}"), "metadata": {"creationTimestamp": time(created)}, "spec": spec})
    };
    let labelled = |name: &str| json!({"is": "namespace /team", "labels": {"cost-center": name}});
    let mut records = Records::default();
    let state = [json!({"is": "namespace /team"}), quota("old", -86_400)];
    let mut leader = Replica::new(&records, &state, &[pod("train", 1, 0)], 0);
    leader.billing.labels = vec!["cost-center".into()];
    leader.flush(&mut records, 1000);
    insert(&mut leader, quota("new", 1000));
    insert(&mut leader, labelled("new"));
    leader.flush(&mut records, 1500);
    insert(&mut leader, labelled("old"));
    leader.flush(&mut records, 1600);

    let groups = records.all().remove(0).groups;
    let summary = |group: &Group| json!([group.tags, group.workloads[0].gpu_seconds.total() / 1_000_000]);
    let tags = |name: &str| json!({"quotas": [name], "labels": {"cost-center": name}});
    assert_eq!(
        groups.iter().map(summary).collect::<Value>(),
        json!([[tags("new"), 1500], [tags("old"), 100]])
    );
}

#[test]
fn a_price_keeps_its_currency_when_the_setting_changes_in_mid_month() {
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &[], &[pod("train", 1, 0)], 0);
    leader.billing.prices.insert("h100".into(), 3.0.into());
    leader.flush(&mut records, 3600);
    leader.billing.currency = "JPY".into();
    leader.billing.prices.insert("h100".into(), 300.0.into());
    leader.flush(&mut records, 5400);
    let record = records.all().remove(0);
    let prices: Vec<_> = record.groups[0]
        .workloads
        .iter()
        .map(|usage| (usage.hourly_cost, &usage.currency))
        .collect();
    assert_eq!(
        json!([record.currency, prices]),
        json!(["JPY", [[3.0, "EUR"], [300.0, null]]])
    );
    let spent = leader.meter.consumption_of("team", record.month, &leader.billing);
    assert_eq!(json!(spent), json!({"gpuHours": 1.5, "cost": 150.0}));
}

#[test]
fn a_budget_says_on_which_day_the_running_pods_use_it_up() {
    let january = 7200;
    let runs_out_on = |budget: Value, pods: &[Value]| {
        let quota = json!({"is": "cluster-quota unit", "spec": {"namespaces": ["team"], "budget": budget}});
        let mut leader = Replica::new(
            &Records::default(),
            &[json!({"is": "namespace /team"}), quota],
            pods,
            january,
        );
        leader.billing.prices.insert("h100".into(), 3.0.into());
        leader.advance(january + 3600);
        let sums = leader.meter.consumption_by_quota(time(january + 3600), &leader.billing);
        json!(sums.updates(leader.view.usage().unwrap())[0].spent)["runsOutOn"].clone()
    };
    let running = [pod("train", 2, january)];
    assert_eq!(runs_out_on(json!({"gpuHours": 500}), &running), "2027-01-11");
    assert_eq!(
        runs_out_on(json!({"gpuHours": 500, "cost": 300}), &running),
        "2027-01-03"
    );
    for lasts_or_is_spent in [5000, 1] {
        assert_eq!(
            runs_out_on(json!({"gpuHours": lasts_or_is_spent}), &running),
            Value::Null
        );
    }
    let ended = [finished(pod("train", 2, january), january + 60)];
    assert_eq!(runs_out_on(json!({"gpuHours": 500}), &ended), Value::Null);
}

#[test]
fn a_pod_that_outstays_its_deletion_is_billed_again_when_its_node_comes_back() {
    let node = |ready: &str| json!({"is": "node big", "labels": {"product": "h100"}, "status": {"conditions": [{"type": "Ready", "status": ready}]}});
    let deleted = with(pod("train", 1, 0), json!({"metadata": {"deletionTimestamp": time(1)}}));
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &[], &[deleted], 0);
    for (now, ready) in [(10, "True"), (14, "False"), (30, "True")] {
        insert(&mut leader, node(ready));
        leader.flush(&mut records, now);
    }
    assert_seconds(&records, json!({"pods/train h100 2026-12-31": 30}));
}

#[test]
fn the_workers_of_a_kind_that_is_not_counted_are_one_workload() {
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Sweep", "name": "tune", "uid": "u", "controller": true});
    let pods = ["a", "b"].map(|name| with(pod(name, 1, 0), json!({"metadata": {"ownerReferences": [owner]}})));
    let mut records = Records::default();
    Replica::new(&records, &[], &pods, 0).flush(&mut records, 10);
    assert_seconds(&records, json!({"sweep.example.com/tune h100 2026-12-31": 20}));
}
