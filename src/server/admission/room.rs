//! The memory and the threads that reviews may take. Callers that are not authenticated have a small room of their
//! own, since they can name any namespace, and must not use up its share.

use crate::server::body::Budget;
use crate::server::shares::Shares;

const MIB: usize = 1 << 20;
/// What a lighter review counts as while users' rules judge it, which bounds their threads.
pub(super) const LEAST_WEIGHT_FOR_RULES: usize = MIB / 4;

pub(super) struct Room {
    pub bodies: Budget,
    /// In bytes of the bodies that reviews hold while they wait for a lookup.
    pub waiting_for_lookups: Shares,
    /// In the weight of the reviews that users' rules are judging, each on a thread.
    pub running_rules: Shares,
}

impl Room {
    pub fn for_authenticated() -> Self {
        Self {
            bodies: Budget::for_authenticated(),
            waiting_for_lookups: Shares::new(4 * MIB, 64 * MIB),
            running_rules: Shares::new(12 * MIB, 36 * MIB),
        }
    }

    pub fn for_unauthenticated() -> Self {
        Self {
            bodies: Budget::for_unauthenticated(),
            waiting_for_lookups: Shares::new(MIB, MIB),
            running_rules: Shares::new(MIB / 2, MIB / 2),
        }
    }
}
