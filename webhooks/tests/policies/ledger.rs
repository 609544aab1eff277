//! The ledger's promises, in a simulated cluster where everything happens in random order.

mod world;

use admitd_webhooks::quota::ledger::{Ledger, Unreadable};

use self::world::{Sabotage, World};

const STEPS: usize = 400;

/// The first seed on which a quota is overrun.
fn first_overrun(sabotage: Sabotage, seeds: u64) -> Option<u64> {
    (0..seeds).find(|&seed| {
        let mut world = World::new(seed, sabotage);
        (0..STEPS).any(|_| {
            world.chaos();
            world.room() < 0
        })
    })
}

#[test]
fn no_order_of_events_overruns_a_quota() {
    assert_eq!(first_overrun(Sabotage::None, 400), None);
}

#[test]
fn without_the_watermark_one_does() {
    assert!(first_overrun(Sabotage::NoWatermark, 400).is_some());
}

#[test]
fn without_the_wait_for_a_scales_base_one_does() {
    assert!(first_overrun(Sabotage::NoWaitForScaleBase, 400).is_some());
}

#[test]
fn without_the_get_at_the_deadline_one_does() {
    assert!(first_overrun(Sabotage::NoGetAtDeadline, 400).is_some());
}

#[test]
fn nothing_leaks_and_a_burst_gets_exactly_the_room() {
    let mut rooms = 0;
    for seed in 0..100 {
        let mut world = World::new(seed, Sabotage::None);
        (0..STEPS).for_each(|_| world.chaos());
        world.settle();
        assert_eq!(world.ledger.entries, [], "seed {seed}");
        rooms += world.room();
        world.burst(world.room() + 3);
        assert_eq!(world.room(), 0, "seed {seed}");
    }
    assert!(rooms > 50);
}

#[test]
fn waiting_claims_share_one_swap() {
    let mut world = World::new(0, Sabotage::None);
    assert_eq!(world.batch(5), (5, 1));
}

/// What release 0.1 stores must open in every later one.
#[test]
fn format_1_opens_whole() {
    let stored = concat!(
        r#"{"format":1,"watermark":{"namespaces":7},"entries":[{"write":{"resource":"models.inference.llmkube.dev","#,
        r#""object":{"namespace":"team","name":"m"},"stamp":{"base":9}},"charges":[{"kind":"#,
        r#""inferenceservices.inference.llmkube.dev","name":"a","charge":{"gpus":2,"vramBytes":3}}],"#,
        r#""deadline":"2027-01-15T08:01:00Z"}]}"#
    );
    assert_eq!(Ledger::parse(stored).unwrap().to_json().unwrap(), stored);
    assert!(matches!(
        Ledger::parse(r#"{"format":2,"entries":7}"#),
        Err(Unreadable::Format(2))
    ));
    assert!(matches!(Ledger::parse(r#"{"format":1}"#), Err(Unreadable::Corrupt(_))));
}
