//! Putting together the kinds that one config counts.

use super::declared::{DeclaredKind, Kept};
use super::kind::WorkloadKind;
use super::layout::{KindRow, Layout};

use super::owner::OwnerKind;
use super::rates::Rates;
use super::settings::ChargeSettings;
use super::{claim, live_pod, node};
use crate::k8s::core::PODS;

impl From<&'static KindRow> for DeclaredKind {
    fn from(row: &'static KindRow) -> Self {
        Self {
            resource: &row.resource,
            layout: (!row.pods.is_empty()).then_some(row as &dyn Layout),
            has_scale: row.has_scale,
            surges: row.surges,
            kept: row.kept,
        }
    }
}

impl ChargeSettings {
    /// Counts `services` and `declared`; Pods and claims too if `rates` say so.
    ///
    /// What it makes is never freed, as sources are copied about. So call it once for each distinct config.
    pub(crate) fn assemble(services: Vec<&'static WorkloadKind>, declared: &[DeclaredKind], rates: Rates) -> Self {
        let service_resources = services.iter().map(|kind| kind.source.resource);
        let resources = service_resources.chain(declared.iter().map(|kind| kind.resource));
        let mut owners: Vec<OwnerKind> = resources.map(OwnerKind::new).collect();
        if rates.counts_pods {
            owners.push(OwnerKind::new(&PODS));
        }

        let mut made: Vec<WorkloadKind> = declared.iter().map(|kind| kind.build(&rates, &owners)).collect();
        if rates.counts_pods {
            let with_leaders = declared.iter().filter(|kind| kind.kept != Kept::WithGpus);
            let leaders = with_leaders.map(|kind| OwnerKind::new(kind.resource)).collect();
            made.push(live_pod::kind(&rates, &owners, leaders));
            made.push(claim::kind(&rates, &owners));
        }
        let mut kinds = services;
        kinds.extend(made.leak().iter());
        Self {
            kinds,
            nodes: rates.counts_pods.then(|| node::source(&rates)),
            rates,
        }
    }
}
