//! The things that can happen in the simulated cluster.

use proptest::prelude::*;
use proptest::sample::{Index, select};

/// A create of a service, or an update if the name is taken. There are few names, so they are reused.
#[derive(Clone, Debug)]
pub struct Apply {
    pub namespace: &'static str,
    pub name: u8,
    pub spec: Spec,
    pub dry_run: bool,
}

#[derive(Clone, Debug)]
pub enum Spec {
    LlmKube {
        replicas: u8,
        gpus: u8,
        model: Option<Index>,
    },
    Kserve {
        gpus: u8,
    },
}

/// Each happens at one of the two replicas, if that matters.
#[derive(Clone, Debug)]
pub enum Action {
    Step {
        answer_is_lost: bool,
    },
    Apply(Apply),
    Scale {
        service: Index,
        replicas: u8,
    },
    /// An admitted write reaches etcd.
    Commit(Index),
    LoseWrite,
    Watch {
        source: Index,
        versions: u64,
    },
    Relist {
        source: Index,
    },
    Delete(Index),
    AddModel,
    HostileCreate {
        name_length: usize,
    },
    HalfAMinute,
    Crash,
}

fn apply() -> impl Strategy<Value = Apply> {
    let spec = prop_oneof![
        3 => (0..3_u8, 0..3_u8, any::<Option<Index>>()).prop_map(|(replicas, gpus, model)| Spec::LlmKube { replicas, gpus, model }),
        1 => (0..5_u8).prop_map(|gpus| Spec::Kserve { gpus }),
    ];
    let fields = (select(&["a", "b"][..]), 0..2_u8, spec, prop::bool::weighted(0.1));
    fields.prop_map(|(namespace, name, spec, dry_run)| Apply {
        namespace,
        name,
        spec,
        dry_run,
    })
}

/// What the replicas, the API server and the clock do.
pub fn machinery() -> impl Strategy<Value = Action> {
    prop_oneof![
        40 => prop::bool::weighted(0.1).prop_map(|answer_is_lost| Action::Step { answer_is_lost }),
        16 => any::<Index>().prop_map(Action::Commit),
        1 => Just(Action::LoseWrite),
        10 => (any::<Index>(), 1..8_u64).prop_map(|(source, versions)| Action::Watch { source, versions }),
        2 => any::<Index>().prop_map(|source| Action::Relist { source }),
        2 => Just(Action::HalfAMinute),
        1 => Just(Action::Crash),
    ]
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        72 => machinery(),
        16 => apply().prop_map(Action::Apply),
        8 => (any::<Index>(), 0..6_u8).prop_map(|(service, replicas)| Action::Scale { service, replicas }),
        3 => any::<Index>().prop_map(Action::Delete),
        1 => Just(Action::AddModel),
        2 => (1..=253_usize).prop_map(|name_length| Action::HostileCreate { name_length }),
    ]
}

/// Actions, each with the index of its replica.
pub type History = Vec<(usize, Action)>;

pub fn history(longest: usize) -> impl Strategy<Value = History> {
    prop::collection::vec((0..2_usize, action()), 0..longest)
}
