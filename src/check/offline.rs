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
use jiff::Timestamp;
use serde_json::value::RawValue;
use tokio::time::Instant;

pub use subject::{Identity, ObjectId, Subject};

use super::manifest::{self, Fault, Found, Kinds};
use crate::kube::live_view::LiveView;
use crate::kube::{Cluster, Connection, snapshot};

const LOOKUP_TIME: Duration = Duration::from_secs(30);

/// Fills a view from files, and hands each object to `each`. Returns the view, and the objects
/// that it could not read; a file that cannot be read is an error.
pub fn load_state(
    paths: &[PathBuf],
    spec: &ViewSpec,
    kinds: &mut Kinds,
    mut each: impl FnMut(Subject),
) -> Result<(View, Vec<Fault>)> {
    for source in &spec.sources {
        kinds.add(source.resource);
    }
    let mut view = View::for_files(spec);
    view.pass_time(Timestamp::now());
    let mut unreadable_objects = Vec::new();
    let mut broken_files = Vec::new();
    manifest::read_all(paths, &mut |found| match found {
        Found::Manifest(document) => {
            kinds.learn(&document.value);
            match Subject::new(document, kinds, "default") {
                Ok(subject) => {
                    if let Err(fault) = subject.insert_into(&mut view, subject.json.get()) {
                        unreadable_objects.push(fault);
                    }
                    each(subject);
                }
                Err(fault) => unreadable_objects.push(fault),
            }
        }
        Found::Skipped => {}
        Found::Fault(fault) => broken_files.push(fault),
    });
    if let Some(fault) = broken_files.into_iter().next() {
        return Err(fault.into());
    }
    Ok((view, unreadable_objects))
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

/// What `--state` holds beside the view. For a cluster, this has only the kinds that policies know.
#[derive(Default)]
pub struct State {
    pub kinds: Kinds,
    /// The objects that some policy guards.
    pub guarded: Vec<Subject>,
    /// How many objects there are in all.
    pub size: usize,
    pub faults: Vec<Fault>,
}

impl State {
    fn read(&mut self, paths: &[PathBuf], engine: &Engine) -> Result<View> {
        let (view, faults) = load_state(paths, engine.view_spec(), &mut self.kinds, |mut subject| {
            self.size += 1;
            if is_guarded(engine, &subject.identity) {
                subject.apply_defaults();
                self.guarded.push(subject);
            }
        })?;
        self.faults = faults;
        Ok(view)
    }
}

/// The engine and a view of a cluster or of files.
pub struct Checker {
    pub live: LiveView,
    pub cluster: Option<Cluster>,
    user: UserInfo<'static>,
}

impl Checker {
    pub async fn load(options: Options) -> Result<(Self, State)> {
        let engine = options.engine;
        let mut state = State {
            kinds: Kinds::of(&engine),
            ..State::default()
        };
        let cluster = match &options.connection {
            Some(connection) => Some(Cluster::connect(connection).await?),
            None => None,
        };
        let view = match &cluster {
            Some(cluster) => snapshot(cluster, engine.view_spec()).await?,
            None => state.read(&options.state, &engine)?,
        };
        let user = UserInfo {
            username: options.user.into(),
            groups: options.groups,
            ..UserInfo::default()
        };
        let live = LiveView::new(engine.into(), view, cluster.clone());
        let checker = Self { live, cluster, user };
        Ok((checker, state))
    }

    pub fn guards(&self, subject: &Subject) -> bool {
        is_guarded(&self.live.read().engine, &subject.identity)
    }

    /// The request that writes `subject`, over `old` if that is given.
    pub fn request<'a>(&'a self, subject: &'a Subject, old: Option<&'a RawValue>) -> Request<'a> {
        let operation = if old.is_some() {
            Operation::Update
        } else {
            Operation::Create
        };
        Request {
            operation,
            user_info: self.user.clone(),
            object: Some(Object::parse(subject.json.get())),
            old_object: old.map(|old| Object::parse(old.get())),
            ..subject.identity.request()
        }
    }

    /// Both phases of admission, as the API server runs them.
    pub async fn admit(&self, request: &Request<'_>) -> Verdict {
        let mut verdict = self.run(Phase::Mutate, request).await;
        if verdict.allowed() {
            let mut patched = request.clone();
            if let Some(mutation) = &verdict.mutation {
                patched.object = Some(Object::parse(mutation.object.get()));
            }
            let validated = self.run(Phase::Validate, &patched).await;
            verdict.findings.extend(validated.findings);
            verdict.advice.extend(validated.advice);
        }
        if !verdict.allowed() {
            verdict.mutation = None;
        }
        verdict
    }

    async fn run(&self, phase: Phase, request: &Request<'_>) -> Verdict {
        let deadline = Instant::now() + LOOKUP_TIME;
        let verdict = self
            .live
            .judge(|engine| Some(engine.everything(phase)), request, deadline)
            .await;
        verdict.unwrap_or_default()
    }
}

fn is_guarded(engine: &Engine, identity: &Identity) -> bool {
    engine.guarded(&identity.group, &identity.plural).is_some()
}
