//! What the simulated cluster really stores.

use std::collections::BTreeMap;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Row, Source};
use admitd_quota::ledger::round::Stored;
use serde_json::Value;

use crate::harness::Thing;

/// Far less than a real ConfigMap holds, so that it is quick to fill.
const CONFIG_MAP_BYTES: usize = 24 << 10;

pub struct Event {
    /// An index into [`ApiServer::sources`].
    pub source: usize,
    pub key: Key,
    /// `None` if the object was deleted.
    pub json: Option<String>,
}

pub struct ApiServer {
    pub sources: Vec<Source>,
    objects: BTreeMap<(usize, Key), Thing>,
    /// The event at index `i` has version `i + 1`.
    pub events: Vec<Event>,
    pub config_map: Stored<u64>,
    pub config_map_bytes: usize,
}

pub fn version(object: &Thing) -> u64 {
    object.json["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

impl ApiServer {
    pub fn new(sources: Vec<Source>) -> Self {
        Self {
            sources,
            objects: BTreeMap::new(),
            events: Vec::new(),
            config_map: Stored::default(),
            config_map_bytes: CONFIG_MAP_BYTES,
        }
    }

    pub fn index_of(&self, source: &Source) -> usize {
        self.sources.iter().position(|known| known == source).unwrap()
    }

    fn place_of(&self, object: &Thing) -> (usize, Key) {
        let holds_it = |source: &Source| source.resource.group == object.group && source.resource.kind == object.kind;
        let field = |name: &str| object.json["metadata"][name].as_str().unwrap();
        (
            self.sources.iter().position(holds_it).unwrap(),
            Key::new(field("namespace"), field("name")),
        )
    }

    /// The stored object that has the kind and the name of `object`.
    pub fn get(&self, object: &Thing) -> Option<&Thing> {
        self.objects.get(&self.place_of(object))
    }

    /// For a key without a name, the newest version in its namespace.
    pub fn version_of(&self, source: &Source, key: &Key) -> Option<u64> {
        let from = (self.index_of(source), key.clone());
        let is_meant = |(of, own): &(usize, Key)| {
            *of == from.0 && own.namespace == key.namespace && (key.name.is_empty() || own.name == key.name)
        };
        let meant = self.objects.range(&from..).take_while(|(place, _)| is_meant(place));
        meant.map(|(_, object)| version(object)).max()
    }

    pub fn all(&self, kind: &str) -> Vec<&Thing> {
        self.objects.values().filter(|object| object.kind == kind).collect()
    }

    pub fn list(&self, source: usize) -> Vec<(Key, Row)> {
        let objects = self.objects.iter().filter(|((of, _), _)| *of == source);
        objects
            .map(|(_, object)| self.sources[source].row(&object.json.to_string()).unwrap())
            .collect()
    }

    pub fn put(&mut self, mut object: Thing) {
        object.json["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        let (source, key) = self.place_of(&object);
        self.events.push(Event {
            source,
            key: key.clone(),
            json: Some(object.json.to_string()),
        });
        self.objects.insert((source, key), object);
    }

    pub fn delete(&mut self, object: &Thing) {
        let (source, key) = self.place_of(object);
        self.objects.remove(&(source, key.clone()));
        self.events.push(Event {
            source,
            key,
            json: None,
        });
    }

    /// The GPUs of the services in `namespaces`, worked out without the code under test.
    pub fn gpus_in(&self, namespaces: &[&str]) -> i64 {
        let services = self.all("InferenceService").into_iter();
        let covered = services.filter(|service| {
            namespaces
                .iter()
                .any(|name| service.json["metadata"]["namespace"] == *name)
        });
        covered.map(|service| self.gpus_of(&service.json["spec"])).sum()
    }

    fn gpus_of(&self, spec: &Value) -> i64 {
        if let Some(gpus) = spec["predictor"]["model"]["resources"]["limits"]["amd.com/gpu"].as_i64() {
            return gpus;
        }
        let model = self
            .all("Model")
            .into_iter()
            .find(|model| model.json["metadata"]["name"] == spec["modelRef"]);
        let per_replica = match model {
            Some(model) => &model.json["spec"]["hardware"]["gpu"]["count"],
            None => &spec["resources"]["gpu"],
        };
        per_replica.as_i64().unwrap() * spec["replicas"].as_i64().unwrap()
    }
}
