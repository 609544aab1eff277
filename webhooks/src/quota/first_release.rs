//! The judge as release 0.1 offers it, on demands alone.

use super::affected::AffectedWorkload;
use super::assessment::Demand;
use super::change::Change;
use super::gpu_quota::Quota;
use super::judge::violations;
use super::reservations::Reservations;
use super::usage::Usage;
use crate::admission::violation::Violation;
use crate::k8s::resource::Key;
use crate::view::contents::Kind;
use crate::view::{Reader, Undecided};

/// A workload before and after a change.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Affected {
    pub kind: Kind,
    pub name: String,
    pub old: Demand,
    pub new: Demand,
}

impl Affected {
    /// Whether its GPUs or its VRAM rise.
    pub fn grows(&self) -> bool {
        self.assessed().grows()
    }

    /// Whether no quota could object to its new demand, whatever it says.
    pub fn only_shrinks(&self) -> bool {
        self.assessed().is_harmless()
    }

    fn assessed(&self) -> AffectedWorkload {
        let Self { name, old, new, .. } = self.clone();
        AffectedWorkload::new(name, old.into(), new.into())
    }
}

/// Every way in which `change` breaks one of `quotas`, which cover its namespace.
pub fn judge(
    change: &Change,
    affected: &[Affected],
    quotas: &[(Key, &Quota)],
    usage: &Usage,
    reservations: &Reservations,
    read: Reader,
) -> Result<Vec<Violation>, Undecided> {
    let affected: Vec<_> = affected.iter().map(Affected::assessed).collect();
    violations(change, &affected, quotas, usage, reservations, read)
}
