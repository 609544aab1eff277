//! Judging objects without an API server in front: what `check` and `audit` share.

mod subject;

use std::path::PathBuf;
use std::time::Duration;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::admission::review::{Operation, Request, UserInfo};
use admitd_webhooks::engine::Engine;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::k8s::object::Object;
use admitd_webhooks::quota::view::ViewSpec;
use admitd_webhooks::view::View;
use anyhow::Result;
use serde_json::value::RawValue;
use tokio::time::Instant;

pub use subject::{Identity, Subject};

use super::manifest::{self, Fault, Found, Kinds};
use crate::kube::live_view::{self, LiveView};
use crate::kube::{Cluster, Connection};

const LOOKUP_TIME: Duration = Duration::from_secs(30);

/// Fills a view from files, and hands each object to `each`. Returns the view, and the objects
/// that it could not read; a file that cannot be read is an error.
pub fn load_state(
    paths: &[PathBuf],
    spec: &ViewSpec,
    kinds: &mut Kinds,
    mut each: impl FnMut(Subject),
) -> Result<(View, Vec<Fault>)> {
    spec.sources.iter().for_each(|source| kinds.add(source.resource));
    let (mut view, mut unreadable, mut broken) = (View::for_files(spec), Vec::new(), None);
    manifest::read_all(paths, &mut |found| match found {
        Found::Manifest(document) => {
            kinds.learn(&document.value);
            match Subject::new(document, kinds, "default") {
                Ok(subject) => {
                    unreadable.extend(subject.insert_into(&mut view, subject.json.get()).err());
                    each(subject);
                }
                Err(fault) => unreadable.push(fault),
            }
        }
        Found::Skipped => {}
        Found::Fault(fault) => drop(broken.get_or_insert(fault)),
    });
    broken.map_or(Ok((view, unreadable)), |fault| Err(fault.into()))
}

/// What objects are judged by, against and as.
pub struct Options {
    pub engine: Engine,
    /// The cluster to read. Without one, the view is `state`.
    pub connection: Option<Connection>,
    pub state: Vec<PathBuf>,
    pub user: String,
    pub groups: Vec<String>,
}

/// The engine and a view of a cluster or of files.
pub struct Checker {
    pub live: LiveView,
    pub cluster: Option<Cluster>,
    pub kinds: Kinds,
    /// The objects from `--state` that some policy guards.
    pub stored: Vec<Subject>,
    /// How many objects `--state` has in all.
    pub state_size: usize,
    pub faults: Vec<Fault>,
    user: UserInfo<'static>,
}

impl Checker {
    pub async fn new(options: Options) -> Result<Self> {
        let engine = options.engine;
        let (mut kinds, mut stored, mut state_size) = (Kinds::of(&engine), Vec::new(), 0);
        let cluster = match &options.connection {
            Some(connection) => Some(Cluster::connect(connection).await?),
            None => None,
        };
        let (view, faults) = match &cluster {
            Some(cluster) => (live_view::snapshot(cluster, engine.view_spec()).await?, Vec::new()),
            None => load_state(&options.state, engine.view_spec(), &mut kinds, |mut subject| {
                state_size += 1;
                if is_guarded(&engine, &subject) {
                    subject.apply_defaults();
                    stored.push(subject);
                }
            })?,
        };
        let user = UserInfo {
            username: options.user.into(),
            groups: options.groups,
            ..UserInfo::default()
        };
        Ok(Self {
            live: LiveView::new(engine.into(), view, cluster.clone()),
            cluster,
            kinds,
            stored,
            state_size,
            faults,
            user,
        })
    }

    pub fn guards(&self, subject: &Subject) -> bool {
        is_guarded(&self.live.read().engine, subject)
    }

    /// The request that writes `object` as `subject`, over `old` if that is given.
    pub fn request<'a>(&'a self, subject: &'a Subject, object: &'a RawValue, old: Option<&'a RawValue>) -> Request<'a> {
        Request {
            operation: if old.is_some() {
                Operation::Update
            } else {
                Operation::Create
            },
            user_info: self.user.clone(),
            object: Some(Object::parse(object.get())),
            old_object: old.map(|old| Object::parse(old.get())),
            ..subject.identity.request()
        }
    }

    /// Both phases of admission, as the API server runs them.
    pub async fn admit(&self, request: &Request<'_>) -> Verdict {
        let mut verdict = self.run(Phase::Mutate, request).await;
        if verdict.allowed() {
            let patched = verdict.mutation.as_ref().map(|mutation| Request {
                object: Some(Object::parse(mutation.object.get())),
                ..request.clone()
            });
            let Verdict { findings, advice, .. } = self.run(Phase::Validate, patched.as_ref().unwrap_or(request)).await;
            verdict.findings.extend(findings);
            verdict.advice.extend(advice);
        }
        if !verdict.allowed() {
            verdict.mutation = None;
        }
        verdict
    }

    async fn run(&self, phase: Phase, request: &Request<'_>) -> Verdict {
        let deadline = Instant::now() + LOOKUP_TIME;
        self.live
            .judge(|engine| Some(engine.everything(phase)), request, deadline)
            .await
            .unwrap_or_default()
    }
}

fn is_guarded(engine: &Engine, Subject { identity, .. }: &Subject) -> bool {
    engine.guarded(&identity.group, &identity.plural).is_some()
}
