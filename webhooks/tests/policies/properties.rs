//! Seeded properties over the objects of the case tables.

use admitd_webhooks::quota::gpu_quota::Quota;
use admitd_webhooks::quota::usage::Usage;
use admitd_webhooks::view::{Source, Update};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{NOW, admit, engine, view};
use crate::tables::cases;

/// The JSON pointers of every value below `value`.
fn pointers(value: &Value, at: &str, found: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, child)| (key.replace('~', "~0").replace('/', "~1"), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, child)| (index.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    for (step, child) in children {
        found.push(format!("{at}/{step}"));
        pointers(child, &format!("{at}/{step}"), found);
    }
}

fn any_pointer(object: &Value, rng: &mut Rng) -> Option<String> {
    let mut all = Vec::new();
    pointers(object, "", &mut all);
    rng.choice(all)
}

/// Drops or retypes up to two fields.
fn damage(object: &mut Value, rng: &mut Rng) {
    let strangers = [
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
    for _ in 0..rng.usize(..3) {
        let Some(pointer) = any_pointer(object, rng) else {
            return;
        };
        let operation = match rng.bool() {
            true => json!([{"op": "remove", "path": pointer}]),
            false => json!([{"op": "replace", "path": pointer, "value": rng.choice(&strangers)}]),
        };
        json_patch::patch(object, &serde_json::from_value::<json_patch::Patch>(operation).unwrap()).unwrap();
    }
}

/// `admit` itself checks that each patch applies, and that a second pass changes nothing.
#[test]
fn damaged_objects_cause_no_panic_and_no_bad_patch() {
    let (mut rng, mut patched) = (Rng::with_seed(1), 0);
    for case in cases()
        .into_iter()
        .filter(|case| !case.name.contains("work is bounded"))
    {
        let engine = engine(case.config.clone());
        let view = view(&engine, &case.state);
        for _ in 0..60 {
            let (mut new, mut old) = (case.new.clone(), case.old.clone());
            damage(&mut new.json, &mut rng);
            old.iter_mut().for_each(|old| damage(old, &mut rng));
            let (verdict, _) = admit(&engine, new.review(old.as_ref(), &case.request), &view);
            assert!(
                !verdict
                    .findings
                    .iter()
                    .any(|f| f.violation.message.contains("panicked")),
                "{}: {}",
                case.name,
                new.json
            );
            patched += usize::from(verdict.mutation.is_some());
        }
    }
    assert!(patched > 300, "only {patched} were patched");
}

#[test]
fn fields_that_we_do_not_know_survive_a_patch() {
    let (mut rng, mut patched) = (Rng::with_seed(2), 0);
    for case in cases()
        .into_iter()
        .filter(|case| case.is_create() && !case.name.contains("work is bounded"))
    {
        let engine = engine(case.config.clone());
        let view = view(&engine, &case.state);
        for _ in 0..30 {
            let mut new = case.new.clone();
            let pointer = any_pointer(&new.json, &mut rng).unwrap();
            let Some(Value::Object(map)) = new.json.pointer_mut(&pointer) else {
                continue;
            };
            map.insert("from-the/future".into(), "7".into());
            let (verdict, stored) = admit(&engine, new.review(None, &case.request), &view);
            assert!(
                stored.to_string().contains(r#""from-the/future":"7""#),
                "{}: {pointer}",
                case.name
            );
            patched += usize::from(verdict.mutation.is_some());
        }
    }
    assert!(patched > 100, "only {patched} were patched");
}

#[test]
fn usage_that_follows_events_equals_usage_added_up_afresh() {
    let engine = engine(json!({"policies": {"gpu-quota": {"vramPerDeviceGiB": 80}}}));
    let mut things: Vec<_> = cases()
        .into_iter()
        .flat_map(|case| case.state.into_iter().chain([case.new]))
        .collect();
    things.sort_by_key(|thing| thing.json.to_string());
    things.dedup_by(|a, b| a.json == b.json);
    let (mut rng, mut view, mut busiest) = (Rng::with_seed(3), view(&engine, &[]), 0);
    for _ in 0..4000 {
        let thing = rng.choice(&things).unwrap();
        let is_its = |source: &&Source| (source.resource.group, source.resource.kind) == (thing.group, thing.kind);
        let Some(source) = engine.contents().sources.iter().find(is_its) else {
            continue;
        };
        let (key, row) = source.row(&thing.json.to_string()).unwrap();
        view.apply(
            source,
            if rng.u8(..4) == 0 {
                Update::Delete(key, 0)
            } else {
                Update::Put(key, row)
            },
            NOW,
        );

        let (followed, afresh) = (
            view.usage().unwrap(),
            Usage::of(view.store(), engine.contents().tariff.clone().unwrap()),
        );
        for (quota, _) in view.store().table(&Source::of::<Quota>()).unwrap().rows() {
            assert_eq!(
                followed.of_quota(&quota),
                afresh.of_quota(&quota),
                "{quota} after {}",
                thing.json
            );
            busiest = busiest.max(followed.consumers(&quota).len());
        }
    }
    assert!(busiest >= 4);
}
