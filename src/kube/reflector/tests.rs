use admitd_core::store::Namespace;
use admitd_quota::workload::kinds::llmkube::Model;
use admitd_testkit::objects::{config_map, named, namespace};
use admitd_testkit::{ControlPlane, Proxy, crds};
use serde_json::json;

use super::*;
use crate::kube::testing::{connect, eventually};

/// A reflector behind a link that can fail.
struct Rig {
    link: Proxy,
    reflector: Reflector,
    updates: mpsc::UnboundedReceiver<Update>,
}

impl Rig {
    async fn start(plane: &ControlPlane, source: Source) -> Self {
        let link = Proxy::start(([127, 0, 0, 1], 0).into(), &[plane.port]);
        let cluster = connect(plane.kubeconfig_via("admitd", link.address.port())).await;
        let (sender, updates) = mpsc::unbounded_channel();
        let sink = move |update| sender.send(update).unwrap();
        let reflector = Reflector::start(
            cluster,
            source,
            Collection::feeding(&source),
            Arc::new(Metrics::new()),
            sink,
        );
        Self {
            link,
            reflector,
            updates,
        }
    }

    /// The next update that is no bookmark, in a word or two.
    async fn next(&mut self) -> String {
        loop {
            return match eventually("an update", self.updates.recv()).await.unwrap() {
                Update::Bookmark(_) => continue,
                Update::Put(key, _) => format!("put {key}"),
                Update::Delete(key, _) => format!("delete {key}"),
                Update::List(..) => "list".into(),
                Update::Absent => "absent".into(),
                Update::Failed(cause) => cause,
            };
        }
    }
}

#[tokio::test]
async fn a_broken_or_silent_watch_resumes_without_a_list_and_misses_nothing() {
    let plane = ControlPlane::bare();
    let mut rig = Rig::start(&plane, Source::of::<Namespace>()).await;
    assert_eq!(rig.next().await, "list");

    rig.link.set_backends(&[]);
    rig.link.cut();
    plane.create(&namespace("while-cut")).ok();
    rig.link.set_backends(&[plane.port]);
    assert_eq!(rig.next().await, "put while-cut");

    rig.link.silence();
    let created = plane.create(&namespace("while-silent")).ok();
    let current = eventually("the cluster's version", rig.reflector.rewatch())
        .await
        .unwrap();
    assert!(
        current
            >= created["metadata"]["resourceVersion"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap()
    );
    assert_eq!(rig.next().await, "put while-silent");
}

#[tokio::test]
async fn it_lists_again_when_its_version_is_too_old() {
    let mut plane = ControlPlane::bare();
    let mut rig = Rig::start(&plane, Source::of::<Namespace>()).await;
    assert_eq!(rig.next().await, "list");

    // An API server that starts knows no events from before.
    rig.link.set_backends(&[]);
    rig.link.cut();
    plane.create_all([&namespace("missed"), &config_map("team", "later", json!({}))]);
    plane.start_api_server(&[]);
    rig.link.set_backends(&[plane.port]);
    assert_eq!(rig.next().await, "list");
}

#[tokio::test]
async fn it_lists_again_when_the_cluster_is_behind_it() {
    let mut planes = [ControlPlane::bare(), ControlPlane::bare()];
    // Servers that other tests have used begin at any version. The one that is behind plays the backup.
    planes.sort_by_cached_key(|plane| {
        let marker = plane.create(&namespace("marker")).ok();
        let version = marker["metadata"]["resourceVersion"].as_str().unwrap();
        version.parse::<u64>().unwrap()
    });
    let [restored, plane] = &planes;
    for index in 0..100 {
        plane.create(&namespace(&format!("team-{index}"))).ok();
    }
    let mut rig = Rig::start(plane, Source::of::<Namespace>()).await;
    assert_eq!(rig.next().await, "list");

    // Another cluster at the same address is what a restored backup looks like.
    rig.link.set_backends(&[restored.port]);
    rig.link.cut();
    assert_eq!(rig.next().await, "list");
}

#[tokio::test]
async fn a_crd_may_come_and_go() {
    let plane = ControlPlane::bare();
    let mut rig = Rig::start(&plane, Source::of::<Model>()).await;
    assert_eq!(rig.next().await, "absent");

    let crd = crds::named("models.inference.llmkube.dev");
    plane.create(&crd).ok();
    while rig.next().await != "list" {}
    let model = named("inference.llmkube.dev/v1alpha1", "Model", "team", "llama");
    plane.create(&model).ok();
    assert_eq!(rig.next().await, "put team/llama");
    plane.delete(&model).ok();
    assert_eq!(rig.next().await, "delete team/llama");

    plane.delete(&crd).ok();
    while rig.next().await != "absent" {}
}
