use admitd_core::store::{Row, Source};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[derive(Hash)]
struct Pod {
    selector: Labels,
}

impl Watched for Pod {
    const RESOURCE: Resource = PODS;
    const LABELS: &[&str] = &["read"];
    const ANNOTATIONS: &[&str] = &["read"];
    const KEEPS_FINALIZERS: bool = true;
}

fn row<T: Watched>(mut object: Value) -> Row {
    object["metadata"]["name"] = "x".into();
    let (_, row) = Source::of::<Item<T>>().row(&object.to_string()).unwrap();
    row
}

fn long() -> String {
    "x".repeat(100_000)
}

#[test]
fn only_the_labels_and_annotations_that_are_read_are_kept() {
    let map = json!({"read": "yes", "other": long()});
    let row = row::<Pod>(json!({"metadata": {"labels": map, "annotations": map}}));
    let meta = &row.data::<Item<Pod>>().unwrap().meta;
    let expected = Labels::from([("read".into(), "yes".into())]);
    assert_eq!(meta.labels, expected);
    assert_eq!(meta.annotations, expected);
}

#[test]
fn too_much_of_what_is_read_makes_an_object_unreadable() {
    for object in [
        json!({"metadata": {"annotations": {"read": long()}}}),
        json!({"metadata": {"finalizers": vec!["example.com/f"; 5000]}}),
        json!({"spec": {"selector": {"a": long()}}}),
    ] {
        let row = row::<Pod>(object);
        assert!(row.fault().unwrap().cause.contains("more than admitd keeps"));
    }
}

#[test]
fn the_path_of_a_bad_field_is_cut() {
    let row = row::<Pod>(json!({"spec": {"selector": {long(): 7}}}));
    assert!(row.fault().unwrap().path.len() <= MAX_PATH_CHARS);
}

#[test]
fn an_output_with_many_owners_and_finalizers_is_still_known_by_its_controller() {
    let mut owners = vec![json!({"name": long()})];
    owners.extend(vec![json!({"name": "other"}); 1000]);
    owners.push(json!({"name": "ours", "controller": true}));
    let row = row::<Made>(json!({"metadata": {"ownerReferences": owners, "finalizers": [long()]}}));
    let kept = &row.data::<Item<Made>>().unwrap().meta.owner_references;
    assert_eq!(kept.len(), MAX_OWNERS);
    assert_eq!(kept[0].name, "ours");
}
