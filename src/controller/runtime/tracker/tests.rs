use admitd_core::k8s::core::{CONFIG_MAPS, PODS, SECRETS};
use admitd_core::k8s::resource::Resource;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::controller::runtime::declaration::Output;
use crate::controller::runtime::item::{Item, Made, Watched};

/// It is indexed by its label `app`.
#[derive(Debug, Default, Deserialize, Hash)]
struct Pod {}

impl Watched for Pod {
    const RESOURCE: Resource = PODS;
    const METADATA_ONLY: bool = true;
    const LABELS: &[&str] = &["app"];

    fn terms(item: &Item<Self>) -> Vec<&str> {
        item.meta.label("app").into_iter().collect()
    }
}

/// Pods that raise no unit.
fn pods() -> Input {
    Input::of::<Pod>()
}

fn config_maps() -> Output {
    Output::per_namespace(&CONFIG_MAPS)
}

fn secrets() -> Output {
    Output::per_namespace(&SECRETS)
}

/// A tracker whose first lists were empty.
fn synced(declaration: Declaration) -> Tracker {
    let mut tracker = Tracker::new(&declaration);
    let outputs = declaration.outputs.iter().map(|output| &output.watch);
    for watch in declaration.inputs.iter().chain(outputs) {
        tracker.apply(watch, Update::List(Vec::new(), 1));
    }
    tracker
}

/// Adds or changes the object at `namespace/name`.
fn put(tracker: &mut Tracker, watch: &Input, path: &str, app: &str) {
    let (namespace, name) = path.split_once('/').unwrap();
    let object = json!({"metadata": {"namespace": namespace, "name": name, "labels": {"app": app}}});
    let (key, row) = watch.source.row(&object.to_string()).unwrap();
    tracker.apply(watch, Update::Put(key, row));
}

fn delete(tracker: &mut Tracker, watch: &Input, path: &str) {
    let (namespace, name) = path.split_once('/').unwrap();
    tracker.apply(watch, Update::Delete(Key::new(namespace, name), 2));
}

/// Takes all units that are due, and gives their names in order.
fn drain(tracker: &mut Tracker) -> Vec<String> {
    let mut units = Vec::new();
    while let Next::Due(unit) = tracker.next_unit(&HashSet::new()) {
        units.push(unit.to_string());
    }
    units.sort();
    units
}

fn read_pods(tracker: &mut Tracker, unit: &str, namespace: Option<&str>, selector: Selector) {
    let (table, _) = TableId::find(tracker.store(), &pods().source).unwrap();
    let read = Read {
        table,
        namespace: namespace.map(String::from),
        selector,
    };
    tracker.set_reads(&Unit::namespace(unit), HashSet::from([read]));
}

fn made_by(tracker: &Tracker, unit: &str) -> Vec<String> {
    let mut made = Vec::new();
    for (source, row) in tracker.made_by(&Unit::namespace(unit)) {
        let item: &Item<Made> = row.data().unwrap();
        made.push(format!("{} {}", source.resource.kind, item.meta.name));
    }
    made
}

#[test]
fn a_unit_is_raised_until_its_last_input_goes() {
    let input = Input::each_namespace::<Pod>();
    let mut tracker = synced(Declaration::default().reads(input.clone()));
    let team = Unit::namespace("team");
    put(&mut tracker, &input, "team/a", "x");
    put(&mut tracker, &input, "team/b", "x");
    assert_eq!(drain(&mut tracker), ["team"]);

    // The unit has not read it.
    put(&mut tracker, &input, "team/a", "y");
    assert!(drain(&mut tracker).is_empty());

    delete(&mut tracker, &input, "team/a");
    assert_eq!(drain(&mut tracker), ["team"]);
    assert!(!tracker.forget_if_unused(&team));

    delete(&mut tracker, &input, "team/b");
    assert!(!tracker.is_raised(&team));
    assert!(!tracker.forget_if_unused(&team), "it has a last pass to run");
    assert_eq!(drain(&mut tracker), ["team"]);
    assert!(tracker.forget_if_unused(&team));
    assert!(tracker.units.is_empty());
    assert!(tracker.objects.is_empty());
}

#[test]
fn a_change_queues_exactly_the_units_that_read_the_object() {
    let mut tracker = synced(Declaration::default().reads(pods()));
    read_pods(&mut tracker, "all", None, Selector::All);
    read_pods(&mut tracker, "list", Some("team"), Selector::All);
    read_pods(&mut tracker, "name", Some("team"), Selector::Name("a".into()));
    read_pods(&mut tracker, "x-anywhere", None, Selector::IndexTerm("x".into()));
    read_pods(&mut tracker, "y-here", Some("team"), Selector::IndexTerm("y".into()));

    put(&mut tracker, &pods(), "other/a", "y");
    assert_eq!(drain(&mut tracker), ["all"]);
    put(&mut tracker, &pods(), "team/a", "x");
    assert_eq!(drain(&mut tracker), ["all", "list", "name", "x-anywhere"]);
    // It leaves one index term for another.
    put(&mut tracker, &pods(), "team/a", "y");
    assert_eq!(drain(&mut tracker), ["all", "list", "name", "x-anywhere", "y-here"]);
    delete(&mut tracker, &pods(), "team/a");
    assert_eq!(drain(&mut tracker), ["all", "list", "name", "y-here"]);
}

#[test]
fn dropping_one_reader_leaves_the_others() {
    let mut tracker = synced(Declaration::default().reads(pods()));
    for unit in ["first", "second", "third"] {
        read_pods(&mut tracker, unit, Some("team"), Selector::All);
    }
    assert!(tracker.forget_if_unused(&Unit::namespace("first")));
    read_pods(&mut tracker, "second", Some("other"), Selector::All);

    put(&mut tracker, &pods(), "team/a", "x");
    assert_eq!(drain(&mut tracker), ["third"]);
    put(&mut tracker, &pods(), "other/a", "x");
    assert_eq!(drain(&mut tracker), ["second"]);

    assert!(tracker.forget_if_unused(&Unit::namespace("second")));
    assert!(tracker.forget_if_unused(&Unit::namespace("third")));
    assert!(tracker.readers.is_empty());
}

#[test]
fn removing_objects_or_a_whole_kind_leaves_the_rest_with_their_units() {
    let mut tracker = synced(Declaration::default().makes(config_maps()).makes(secrets()));
    for path in ["team/a", "team/b", "team/c", "other/d"] {
        put(&mut tracker, &config_maps().watch, path, "x");
    }
    put(&mut tracker, &secrets().watch, "team/a", "x");
    drain(&mut tracker);

    delete(&mut tracker, &config_maps().watch, "team/a");
    assert_eq!(drain(&mut tracker), ["team"]);
    assert_eq!(made_by(&tracker, "team"), ["ConfigMap b", "ConfigMap c", "Secret a"]);
    assert_eq!(made_by(&tracker, "other"), ["ConfigMap d"]);

    // As when a CRD is deleted.
    tracker.apply(&config_maps().watch, Update::Absent);
    assert_eq!(drain(&mut tracker), ["other", "team"]);
    assert_eq!(made_by(&tracker, "team"), ["Secret a"]);
    assert!(!tracker.forget_if_unused(&Unit::namespace("team")));
    assert!(tracker.forget_if_unused(&Unit::namespace("other")));
}

#[test]
fn an_input_declared_twice_does_not_shift_the_tables_after_it() {
    let inputs = Declaration::default().reads(pods()).reads(pods());
    let mut tracker = synced(inputs.makes(config_maps()).makes(secrets()));
    put(&mut tracker, &config_maps().watch, "team/a", "x");
    put(&mut tracker, &secrets().watch, "team/b", "x");
    assert_eq!(made_by(&tracker, "team"), ["ConfigMap a", "Secret b"]);
    assert!(!tracker.is_raised(&Unit::namespace("team")));
}

#[test]
fn a_change_of_health_queues_every_unit_once() {
    let input = Input::each::<Pod>();
    let mut tracker = synced(Declaration::default().reads(input.clone()));
    put(&mut tracker, &input, "team/a", "x");
    put(&mut tracker, &input, "team/b", "x");
    drain(&mut tracker);

    tracker.apply(&input, Update::Failed("forbidden".into()));
    assert_eq!(drain(&mut tracker), ["team/a", "team/b"]);
    tracker.apply(&input, Update::Failed("still forbidden".into()));
    assert!(drain(&mut tracker).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_unit_is_due_once_at_its_earliest_time_and_not_while_it_is_active() {
    let mut tracker = synced(Declaration::default());
    let unit = Unit::namespace("team");
    let minute = Duration::from_secs(60);
    let in_a_minute = tokio::time::Instant::now() + minute;
    for delay in [2 * minute, minute, 3 * minute] {
        tracker.schedule(unit.clone(), delay);
    }
    assert_eq!(tracker.next_unit(&HashSet::new()), Next::NotBefore(in_a_minute));

    tokio::time::advance(minute).await;
    assert_eq!(tracker.next_unit(&HashSet::from([unit.clone()])), Next::Empty);
    assert_eq!(tracker.next_unit(&HashSet::new()), Next::Due(unit));
    assert_eq!(tracker.next_unit(&HashSet::new()), Next::Empty);
}
