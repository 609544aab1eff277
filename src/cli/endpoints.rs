//! `admitd endpoints`: where an InferencePool's endpoint picker would send requests.

use std::io::Write;

use admitd_webhooks::k8s::names::is_dns_label;
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::k8s::text::one_line;
use admitd_webhooks::policy::builtin::llmd::pool::{Member, Pool};
use admitd_webhooks::quota::view::ViewSpec;
use admitd_webhooks::view::{Answers, Reader, Source, Undecided, Update, View};
use anyhow::{Context, Result, anyhow, ensure};

use super::flags::Endpoints;
use crate::check::manifest::Kinds;
use crate::check::offline::load_state;
use crate::kube::{Cluster, Collection};

pub async fn run(options: &Endpoints) -> Result<()> {
    let (namespace, name) = options.pool.split_once('/').unwrap_or(("default", &options.pool));
    ensure!(is_dns_label(namespace), "{namespace:?} cannot be a namespace");
    let key = Key::new(namespace, name);
    let mut spec = ViewSpec::default();
    spec.extend([Source::of::<Pool>(), Source::of::<Member>()], None);
    let view = if options.state.state.is_empty() {
        fetch(&Cluster::connect(&options.connection).await?, &key, &spec).await?
    } else {
        load_state(&options.state.state, &spec, &mut Kinds::default(), drop)?.0
    };
    let answers = Answers::default();
    let read = Reader::new(view.store(), &answers);
    let explain = |undecided| match undecided {
        Undecided::Failed(violation) => anyhow!(violation.message),
        Undecided::Needs(need) => anyhow!("{need} is not possible"),
    };
    let pool = read
        .get::<Pool>(namespace, name)
        .map_err(explain)?
        .with_context(|| format!("there is no InferencePool {key}"))?;
    let mut out = std::io::stdout().lock();
    for (_, pod) in read.list::<Member>(namespace).map_err(explain)? {
        pool.endpoints(pod)
            .iter()
            .try_for_each(|endpoint| writeln!(out, "{}", one_line(endpoint)))?;
    }
    Ok(())
}

/// A view of only the pool and its Pods.
async fn fetch(cluster: &Cluster, key: &Key, spec: &ViewSpec) -> Result<View> {
    let (mut view, pools, pods) = (View::for_files(spec), Source::of::<Pool>(), Source::of::<Member>());
    let Some(text) = cluster
        .get(&Collection::feeding(&pools).within(&key.namespace), &key.name)
        .await?
    else {
        return Ok(view);
    };
    let (key, row) = pools.row(&text)?;
    let labels = row.data::<Pool>().into_iter().flat_map(|pool| &pool.match_labels);
    let selector = labels
        .map(|(label, value)| format!("{label}={value}"))
        .collect::<Vec<_>>()
        .join(",");
    let (selected, mut rows) = (
        Collection::feeding(&pods).within(&key.namespace).labelled(&selector),
        Vec::new(),
    );
    let version = cluster
        .list(&selected, |page| {
            rows.extend(page.items().filter_map(|text| pods.row(text).ok()))
        })
        .await?;
    view.apply(&pods, Update::List(rows, version), jiff::Timestamp::now());
    view.apply(&pools, Update::Put(key, row), jiff::Timestamp::now());
    Ok(view)
}
