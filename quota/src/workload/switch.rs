//! The way in which a kind of workload is turned off without being deleted.

use admitd_core::k8s::json::slot;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    /// This field of `spec`, as keys with dots between them, is true.
    Suspend(&'static str),
    /// `spec.replicas` is 0.
    Replicas,
    /// The object has this annotation, with the value `true`.
    Annotation(&'static str),
}

impl Switch {
    /// The merge patch that turns a workload off.
    pub fn off(self) -> Value {
        match self {
            Self::Suspend(field) => suspended(field, true),
            Self::Replicas => json!({"spec": {"replicas": 0}}),
            Self::Annotation(key) => json!({"metadata": {"annotations": {key: "true"}}}),
        }
    }

    /// The merge patch that turns a workload on again, which had `replicas` before.
    pub fn on(self, replicas: u64) -> Value {
        match self {
            Self::Suspend(field) => suspended(field, false),
            Self::Replicas => json!({"spec": {"replicas": replicas}}),
            Self::Annotation(key) => json!({"metadata": {"annotations": {key: null}}}),
        }
    }
}

fn suspended(field: &str, is_suspended: bool) -> Value {
    let mut patch = json!({});
    let path: Vec<&str> = ["spec"].into_iter().chain(field.split('.')).collect();
    *slot(&mut patch, &path) = is_suspended.into();
    patch
}
