//! Properties over the objects of the case tables.

use std::cell::Cell;
use std::rc::Rc;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::store::{Feed, Namespace, Reader, Source, Update};
use admitd_quota::api::gpu_quota::GpuQuota;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::view::View;
use json_patch::jsonptr::PointerBuf;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::{RngAlgorithm, RngSeed, TestCaseResult, TestRunner};
use serde_json::{Value, json};

use crate::harness::{NOW, Thing, admit, engine, thing, view};
use crate::tables::{Case, cases};

/// Runs `test` on `count` inputs that depend only on `seed`, and panics with the smallest that fails.
fn check<S: Strategy>(name: &str, seed: u64, count: u32, inputs: S, test: impl Fn(S::Value) -> TestCaseResult) {
    let config = ProptestConfig {
        cases: count,
        rng_seed: RngSeed::Fixed(seed),
        // The default generator is slow in a debug build.
        rng_algorithm: RngAlgorithm::XorShift,
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..ProptestConfig::default()
    };
    if let Err(error) = TestRunner::new(config).run(&inputs, test) {
        panic!("{name}: {error}");
    }
}

/// All cases but the one that uses up a rule's whole budget.
fn quick_cases() -> Vec<Case> {
    let mut cases = cases();
    cases.retain(|case| !case.name.contains("work is bounded"));
    cases
}

/// The JSON pointers of every value below `value`.
fn pointers(value: &Value) -> Vec<PointerBuf> {
    let mut found = Vec::new();
    collect_pointers(value, &PointerBuf::new(), &mut found);
    found
}

fn collect_pointers(value: &Value, at: &PointerBuf, found: &mut Vec<PointerBuf>) {
    if let Value::Object(fields) = value {
        for (key, field) in fields {
            let pointer = at.with_trailing_token(key.as_str());
            collect_pointers(field, &pointer, found);
            found.push(pointer);
        }
    }
    if let Value::Array(items) = value {
        for (index, item) in items.iter().enumerate() {
            let pointer = at.with_trailing_token(index);
            collect_pointers(item, &pointer, found);
            found.push(pointer);
        }
    }
}

/// A field that is dropped, or given a value that may be of another type.
#[derive(Clone, Debug)]
struct Damage {
    field: Index,
    replacement: Option<Value>,
}

fn damages() -> impl Strategy<Value = Vec<Damage>> {
    let values = vec![
        json!(null),
        json!(true),
        json!(-1),
        json!(i64::MAX),
        json!(1.5),
        json!(""),
        json!("é\n"),
        json!([]),
        json!([null]),
        json!({}),
    ];
    let parts = (any::<Index>(), proptest::option::of(select(values)));
    vec(
        parts.prop_map(|(field, replacement)| Damage { field, replacement }),
        0..3,
    )
}

fn inflict(damages: &[Damage], object: &mut Value) {
    for damage in damages {
        let fields = pointers(object);
        if fields.is_empty() {
            return;
        }
        let field = damage.field.get(&fields);
        match &damage.replacement {
            Some(value) => *field.resolve_mut(object).unwrap() = value.clone(),
            None => assert!(field.delete(object).is_some()),
        }
    }
}

/// `admit` itself checks that each patch applies, and that a second pass changes nothing.
#[test]
fn damaged_objects_cause_no_panic_and_no_bad_patch() {
    let patched = Cell::new(0);
    for (seed, case) in (0..).zip(quick_cases()) {
        let engine = engine(case.config.clone());
        let view = view(&engine, &case.state);
        check(&case.name, seed, 60, (damages(), damages()), |(to_new, to_old)| {
            let mut new = case.new.clone();
            inflict(&to_new, &mut new.json);
            let mut old = case.old.clone();
            if let Some(old) = &mut old {
                inflict(&to_old, old);
            }
            let review = new.review(old.as_ref(), &case.request);
            let (verdict, _) = admit(&engine, review, &view);
            for finding in &verdict.findings {
                let panicked = finding.violation.message.contains("panicked");
                prop_assert!(!panicked, "{} on {}, from {:?}", finding, new.json, old);
            }
            if verdict.mutation.is_some() {
                patched.set(patched.get() + 1);
            }
            Ok(())
        });
    }
    assert!(patched.get() > 300, "only {} were patched", patched.get());
}

#[test]
fn fields_that_we_do_not_know_survive_a_patch() {
    const UNKNOWN: &str = "from-the/future";

    let patched = Cell::new(0);
    for (seed, case) in (0..).zip(quick_cases()) {
        if !case.is_create() {
            continue;
        }
        let engine = engine(case.config.clone());
        let view = view(&engine, &case.state);
        let mut maps = pointers(&case.new.json);
        // That variable is removed whole, and on purpose.
        let stays = |map: &Value| map.is_object() && map["name"] != "NVIDIA_VISIBLE_DEVICES";
        maps.retain(|pointer| stays(pointer.resolve(&case.new.json).unwrap()));
        let most = maps.len().min(2);
        check(&case.name, seed, 10, subsequence(maps, 1..=most), |extended| {
            let mut new = case.new.clone();
            for map in &extended {
                map.resolve_mut(&mut new.json).unwrap()[UNKNOWN] = "7".into();
            }
            let (verdict, stored) = admit(&engine, new.review(None, &case.request), &view);
            // A patch may move a list's items, so the fields are counted wherever they are.
            let survivors = stored.to_string().matches(&format!(r#""{UNKNOWN}":"7""#)).count();
            prop_assert_eq!(survivors, extended.len(), "it is stored as {}", stored);
            if verdict.mutation.is_some() {
                patched.set(patched.get() + 1);
            }
            Ok(())
        });
    }
    assert!(patched.get() > 100, "only {} were patched", patched.get());
}

/// What a watch reports.
#[derive(Clone, Debug)]
struct Event {
    thing: Rc<Thing>,
    is_deletion: bool,
}

fn source_of(engine: &Engine, thing: &Thing) -> Option<Source> {
    let holds = |source: &Source| source.resource.group == thing.group && source.resource.kind == thing.kind;
    engine.view_spec().sources.iter().copied().find(holds)
}

/// Events about the objects of all cases, as far as the view of `engine` holds them.
fn events(engine: &Engine) -> impl Strategy<Value = Vec<Event>> + use<> {
    let mut things = Vec::new();
    for case in cases() {
        things.extend(case.state);
        things.push(case.new);
    }
    things.retain(|thing| source_of(engine, thing).is_some());
    things.sort_by_cached_key(|thing| thing.json.to_string());
    things.dedup_by(|a, b| a.json == b.json);
    let things: Vec<Rc<Thing>> = things.into_iter().map(Rc::new).collect();
    let parts = (select(things), proptest::bool::weighted(0.25));
    vec(
        parts.prop_map(|(thing, is_deletion)| Event { thing, is_deletion }),
        0..500,
    )
}

fn apply(event: &Event, engine: &Engine, view: &mut View) {
    let source = source_of(engine, &event.thing).unwrap();
    let (key, row) = source.row(&event.thing.json.to_string()).unwrap();
    let update = if event.is_deletion {
        Update::Delete(key, 0)
    } else {
        Update::Put(key, row)
    };
    view.apply(&source, update, NOW);
}

#[test]
fn usage_that_follows_events_equals_usage_added_up_afresh() {
    let engine = engine(json!({"policies": {"gpu-quota": {"vramPerDeviceGiB": 80}}}));
    let with_usage = engine.view_spec();
    let mut without_usage = with_usage.clone();
    without_usage.charges = None;

    let most_workloads = Cell::new(0);
    check("usage", 3, 12, events(&engine), |events| {
        let mut following = View::for_files(with_usage);
        let mut recounting = View::for_files(&without_usage);
        for event in &events {
            apply(event, &engine, &mut following);
            apply(event, &engine, &mut recounting);
            // A view that starts to keep usage adds up all that it holds.
            prop_assert!(recounting.usage().is_none());
            recounting.declare(with_usage, |_| Feed::Complete);
            let afresh = recounting.usage_view().unwrap();
            let followed = following.usage_view().unwrap();
            for (quota, _) in following.store().table(&Source::of::<GpuQuota>()).unwrap().rows() {
                let quota = QuotaId::of(&quota);
                prop_assert_eq!(
                    followed.summary(&quota).map(|own| own.used),
                    afresh.summary(&quota).map(|own| own.used),
                    "{}",
                    quota
                );
                let workloads = followed.workloads_under(&quota).len();
                most_workloads.set(most_workloads.get().max(workloads));
            }
            recounting.declare(&without_usage, |_| Feed::Complete);
        }
        Ok(())
    });
    assert!(
        most_workloads.get() >= 4,
        "no quota had over {} workloads",
        most_workloads.get()
    );
}

#[test]
fn a_quota_counts_the_namespaces_that_it_selects_as_labels_and_selectors_change() {
    const NAMESPACES: [&str; 3] = ["a", "b", "c"];
    let engine = engine(json!({}));
    let labels = [
        json!({}),
        json!({"org": "ml"}),
        json!({"org": "web"}),
        json!({"org": "ml", "tier": "gold"}),
        json!({"kubernetes.io/metadata.name": "a"}),
    ];
    let mut things = Vec::new();
    for labels in &labels {
        let spec = json!({"gpuCount": 9, "selector": {"matchLabels": labels}});
        things.push(json!({"is": "quota q", "spec": spec}));
    }
    for name in NAMESPACES {
        things.push(json!({"is": "quota q", "spec": {"gpuCount": 9, "namespaceRef": name}}));
        for labels in &labels {
            things.push(json!({"is": format!("namespace /{name}"), "labels": labels}));
        }
    }
    let things: Vec<Rc<Thing>> = things.into_iter().map(thing).map(Rc::new).collect();
    let event = (select(things), proptest::bool::weighted(0.2));
    let events = vec(event.prop_map(|(thing, is_deletion)| Event { thing, is_deletion }), 50);
    let services = NAMESPACES.map(|name| {
        let spec = json!({"modelRef": "m", "resources": {"gpu": 1}});
        thing(json!({"is": format!("service {name}/s"), "spec": spec}))
    });

    check("selectors", 4, 20, events, |events| {
        let mut view = view(&engine, &services);
        for event in &events {
            apply(event, &engine, &mut view);
            let read = Reader::as_is(view.store());
            for (key, row) in view.store().table(&Source::of::<GpuQuota>()).unwrap().rows() {
                let quota: &GpuQuota = row.data().unwrap();
                let selects = |name: &str| {
                    quota
                        .spec
                        .selector
                        .iter()
                        .any(|selector| Namespace::selected(name, selector, read).unwrap())
                };
                let is_covered = |name: &&str| quota.spec.namespace() == Some(name) || selects(name);
                let covered = NAMESPACES.into_iter().filter(is_covered).count();
                prop_assert_eq!(
                    view.usage_view().unwrap().workloads_under(&QuotaId::of(&key)).len(),
                    covered
                );
            }
        }
        Ok(())
    });
}
