//! Warnings about a quota of either kind that covers nothing, or less than is used already.

use admitd_core::store::{Namespace, Source};
use admitd_quota::amount::{Measure, in_gib};
use admitd_quota::tree::spec::QuotaSpec;
use admitd_quota::usage::UsageView;

use crate::policy::{Context, Report};

pub(super) fn advise(spec: &QuotaSpec, cx: &Context, report: &mut Report) {
    let Some(UsageView { usage, store }) = cx.view.reliable_usage().filter(|_| !spec.is_default) else {
        return;
    };

    // Files that hold no Namespace, or only admitd's, say nothing of which there are.
    let knows_namespaces = store.table(&Source::of::<Namespace>()).is_some_and(|table| {
        let has_own = table.row("", cx.own_namespace).is_some();
        table.count() > usize::from(has_own)
    });
    let Some(used) = usage.would_use(spec, store) else {
        if knows_namespaces && spec.scope != Default::default() {
            report.warn("spec", "it covers no namespace, and so limits nothing yet");
        }
        return;
    };
    for (measure, limit) in spec
        .limits(usage.now())
        .filter(|(measure, limit)| used.get(measure) > *limit)
    {
        let shown = |number: u64| match measure {
            Measure::Memory => format!("{} GiB", in_gib(number)),
            _ => number.to_string(),
        };
        let message = format!(
            "its limit is {}, but its namespaces use {}; nothing is evicted, and under `enforce` nothing can grow",
            shown(limit),
            shown(used.get(measure))
        );
        report.warn(format!("spec.{}", spec.field(measure)), message);
    }
}
