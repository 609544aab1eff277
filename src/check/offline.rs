//! Judging objects without an API server in front: what `check` and `audit` share.

mod admission;
mod admission_policies;
mod limit_ranges;
mod rule_resources;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use admitd_core::admission::review::{Operation, Request, UserInfo};
use admitd_core::k8s::object::Object;
use admitd_core::k8s::selector::Selector;
use admitd_core::store::{Namespace, Source};
use admitd_webhooks::config::Config;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::vap::AdmissionPolicies;
use anyhow::{Context, Result};
use serde_json::value::RawValue;

use self::limit_ranges::LimitRanges;
use crate::kube::Cluster;
use crate::live::LiveView;
use crate::live::snapshot::snapshot;
use crate::manifest::identity::Identity;
use crate::manifest::state::load_state;
use crate::manifest::subject::Subject;
use crate::manifest::{self, Fault, Findings, Kinds, Place};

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
    /// Every `namespaceSelector` of the config.
    pub namespace_selectors: Vec<Selector>,
}

/// Manifests that are about to be applied. Their CRDs, policies and params count for all of them.
#[derive(Default)]
pub struct Manifests {
    pub subjects: Vec<Subject>,
    pub kinds: Kinds,
    pub default_namespace: String,
}

/// What the cluster or `--state` holds beside the view.
#[derive(Default)]
pub struct State {
    /// The objects that some policy guards.
    pub guarded: Vec<Subject>,
    /// How many objects there are in all.
    pub size: usize,
    /// What could not be read, and may bear on any verdict.
    pub undecided: Vec<Fault>,
}

/// The engine, Kubernetes' own policies, and a view of a cluster or of files.
pub struct Checker {
    pub live: LiveView,
    pub cluster: Option<Cluster>,
    pub kinds: Kinds,
    pub policies: AdmissionPolicies,
    limit_ranges: LimitRanges,
    pub namespace_selectors: Vec<Selector>,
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
        let mut undecided = Vec::new();
        let mut view = None;
        if let Some(cluster) = &cluster {
            learn_kinds(cluster, &manifests.subjects, &mut kinds).await?;
        } else {
            spec.extend(namespaces, None);
            let (of_files, in_state) = load_state(&options.state, &spec, &mut kinds, |subject| stored.push(subject))?;
            findings.faults.extend(in_state.faults);
            findings.warnings.extend(in_state.warnings);
            view = Some(of_files);
            let empty_folders = options
                .state
                .iter()
                .filter(|path| manifest::files(path).is_ok_and(|files| files.is_empty()));
            undecided.extend(empty_folders.map(|path| Fault {
                place: Place::whole(path.to_string_lossy()),
                cause: "the folder has no YAML or JSON file, so whatever it should hold is missing".into(),
            }));
        }
        stored.iter_mut().for_each(|subject| subject.map_by(&kinds, "default"));
        manifests
            .subjects
            .iter_mut()
            .for_each(|subject| subject.map_by(&kinds, &manifests.default_namespace));

        let objects: Vec<&Subject> = stored.iter().chain(&manifests.subjects).collect();
        rule_resources::check(engine.config(), cluster.as_ref(), &kinds, &objects, findings).await;
        let policies =
            admission_policies::gather(cluster.as_ref(), &objects, &mut kinds, &mut undecided, findings).await?;
        let limit_ranges = LimitRanges::gather(cluster.as_ref(), &objects, &manifests.subjects, &kinds).await?;
        if let Some(cluster) = &cluster {
            spec.extend(namespaces.into_iter().filter(|_| !policies.is_empty()), None);
            view = Some(snapshot(cluster, &spec).await?);
        }
        let checker = Self {
            live: LiveView::new(engine.into(), view.unwrap_or_default(), cluster.clone()),
            cluster,
            kinds,
            policies,
            limit_ranges,
            namespace_selectors: options.namespace_selectors,
            user: UserInfo {
                groups: with_implied_groups(&options.user, options.groups),
                username: options.user.into(),
                ..UserInfo::default()
            },
        };
        let size = stored.len();
        stored.retain(|subject| checker.guards(subject));
        stored
            .iter_mut()
            .for_each(|subject| subject.apply_defaults(&checker.kinds));
        Ok((
            checker,
            State {
                guarded: stored,
                size,
                undecided,
            },
        ))
    }

    pub fn guards(&self, subject: &Subject) -> bool {
        let Identity { group, plural, .. } = &subject.identity;
        self.live.read().engine.guarded(group, plural).is_some()
            || self.policies.may_match(group, plural)
            || self.limit_ranges.apply_to(&subject.identity)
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
}

/// `groups`, and those that the API server gives a user by the name alone.
fn with_implied_groups(user: &str, mut groups: Vec<String>) -> Vec<String> {
    let mut implied = Vec::new();
    if let Some((namespace, _)) = user
        .strip_prefix("system:serviceaccount:")
        .and_then(|account| account.split_once(':'))
    {
        implied.extend([
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ]);
    }
    implied.push(
        if user == "system:anonymous" {
            "system:unauthenticated"
        } else {
            "system:authenticated"
        }
        .into(),
    );
    implied.retain(|group| !groups.contains(group));
    groups.extend(implied);
    groups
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
