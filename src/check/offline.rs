//! Judging objects without an API server in front: what `check` and `audit` share.

mod admission_policies;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::{Operation, Request, UserInfo};
use admitd_core::k8s::object::Object;
use admitd_core::k8s::well_known;
use admitd_core::store::{Namespace, Reader, Source};
use admitd_webhooks::config::Config;
use admitd_webhooks::engine::verdict::{Finding, Verdict};
use admitd_webhooks::engine::{Engine, as_patched};
use admitd_webhooks::policy::builtin::kserve::connections::SecretValues;
use admitd_webhooks::vap::{AdmissionPolicies, Setting};
use anyhow::{Context, Result};
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::kube::Cluster;
use crate::live::LiveView;
use crate::live::snapshot::snapshot;
use crate::manifest::identity::Identity;
use crate::manifest::state::load_state;
use crate::manifest::subject::Subject;
use crate::manifest::{Fault, Kinds, Place};

const LOOKUP_TIME: Duration = Duration::from_secs(30);

/// What objects are judged by, against and as.
#[derive(Clone)]
pub struct Options {
    pub config: Config,
    pub server_namespace: String,
    /// The cluster to read. Without one, the view is `state`.
    pub cluster: Option<Cluster>,
    pub state: Vec<PathBuf>,
    pub user: String,
    pub groups: Vec<String>,
}

/// What is wrong or doubtful about the input, rather than about one object.
#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Fault>,
    pub warnings: Vec<Fault>,
}

/// Manifests that are about to be applied. Their CRDs, policies and params count for all of them.
#[derive(Default)]
pub struct Manifests {
    pub subjects: Vec<Subject>,
    pub kinds: Kinds,
    pub default_namespace: String,
}

/// What `--state` holds beside the view.
#[derive(Default)]
pub struct State {
    /// The objects that some policy guards.
    pub guarded: Vec<Subject>,
    /// How many objects there are in all.
    pub size: usize,
}

/// The engine, Kubernetes' own policies, and a view of a cluster or of files.
pub struct Checker {
    pub live: LiveView,
    pub cluster: Option<Cluster>,
    pub kinds: Kinds,
    pub policies: AdmissionPolicies,
    user: UserInfo<'static>,
}

impl Checker {
    pub async fn load(options: Options, manifests: &mut Manifests, findings: &mut Findings) -> Result<(Self, State)> {
        let engine = Engine::new(options.config, &options.server_namespace);
        let cluster = options.cluster;
        let mut kinds = std::mem::take(&mut manifests.kinds);
        let mut spec = engine.view_spec().clone();
        let namespaces = [Source::of::<Namespace>()];
        let mut stored = Vec::new();
        let mut view = None;
        if let Some(cluster) = &cluster {
            learn_kinds(cluster, &manifests.subjects, &mut kinds).await?;
            findings
                .warnings
                .extend(missing_resources(cluster, engine.config()).await);
        } else {
            spec.extend(namespaces, None);
            let (of_files, faults) = load_state(&options.state, &spec, &mut kinds, |subject| stored.push(subject))?;
            findings.faults.extend(faults);
            view = Some(of_files);
        }
        stored.iter_mut().for_each(|subject| subject.map_by(&kinds, "default"));
        manifests
            .subjects
            .iter_mut()
            .for_each(|subject| subject.map_by(&kinds, &manifests.default_namespace));

        let objects: Vec<&Subject> = stored.iter().chain(&manifests.subjects).collect();
        let policies = admission_policies::gather(cluster.as_ref(), &objects, &mut kinds, findings).await?;
        if let Some(cluster) = &cluster {
            spec.extend(namespaces.into_iter().filter(|_| !policies.is_empty()), None);
            view = Some(snapshot(cluster, &spec).await?);
        }
        let checker = Self {
            live: LiveView::new(engine.into(), view.unwrap_or_default(), cluster.clone()),
            cluster,
            kinds,
            policies,
            user: UserInfo {
                username: options.user.into(),
                groups: options.groups,
                ..UserInfo::default()
            },
        };
        let size = stored.len();
        stored.retain(|subject| checker.guards(subject));
        stored
            .iter_mut()
            .for_each(|subject| subject.apply_defaults(&checker.kinds));
        Ok((checker, State { guarded: stored, size }))
    }

    pub fn guards(&self, subject: &Subject) -> bool {
        let Identity { group, plural, .. } = &subject.identity;
        self.live.read().engine.guarded(group, plural).is_some() || self.policies.may_match(group, plural)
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
        let mutated = self.run(Phase::Mutate, request).await;
        let patched = as_patched(request, &mutated);
        let mut secrets = SecretValues::in_request(request);
        secrets.extend(SecretValues::in_request(&patched));
        let mut validated = Verdict::default();
        if mutated.allowed() {
            validated = self.run(Phase::Validate, &patched).await;
            for mut objection in self.objections(&patched) {
                secrets.conceal(&mut objection.violation.message);
                validated.findings.push(objection);
            }
        }
        Verdict {
            secrets,
            ..mutated.followed_by(validated)
        }
    }

    async fn run(&self, phase: Phase, request: &Request<'_>) -> Verdict {
        let deadline = Instant::now() + LOOKUP_TIME;
        let verdict = self
            .live
            .judge(|engine| Some(engine.everything(phase)), request, deadline)
            .await;
        verdict.unwrap_or_default()
    }

    fn objections(&self, request: &Request) -> Vec<Finding> {
        if self.policies.is_empty() {
            return Vec::new();
        }
        let state = self.live.read();
        let kind = &request.kind;
        // Of Kubernetes' well-known groups, only `autoscaling` still serves a second version.
        let has_one_version = well_known::is_known_group(&kind.group) && kind.group != "autoscaling";
        let namespace = Reader::as_is(state.view.store())
            .get("", &request.namespace)
            .unwrap_or_default();
        let versions = self
            .kinds
            .versions(&kind.group, &kind.kind)
            .or(has_one_version.then_some(&[]));
        self.policies
            .objections(request, &Setting { namespace, versions })
            .into_iter()
            .map(Finding::from)
            .collect()
    }
}

/// What the cluster knows of the kinds of `subjects`.
async fn learn_kinds(cluster: &Cluster, subjects: &[Subject], kinds: &mut Kinds) -> Result<()> {
    let mut by_group: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for Subject { identity, .. } in subjects.iter().filter(|subject| !subject.identity.is_review()) {
        by_group.entry(&identity.group).or_default().insert(&identity.kind);
    }
    for (group, own) in by_group {
        kinds
            .learn_group(cluster, group)
            .await
            .with_context(|| format!("cannot discover the API group {group:?}"))?;
        for kind in own {
            kinds.learn_crd(cluster, group, kind).await;
        }
    }
    Ok(())
}

async fn missing_resources(cluster: &Cluster, config: &Config) -> Vec<Fault> {
    let mut warnings = Vec::new();
    for (rule, resource) in config.resources_of_rules() {
        if !cluster.serves(&resource).await.unwrap_or(true) {
            warnings.push(Fault {
                place: Place::whole(format!("rule {rule}")),
                cause: format!("the cluster has no resource {resource}"),
            });
        }
    }
    warnings
}
