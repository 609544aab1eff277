//! When to replace the self-managed leaf and CA.
//!
//! A CA is replaced in three steps, an *overlap* apart, so that the API server always trusts what
//! every replica serves: add the new CA to the bundle; switch the leaf; drop the old CA.
//! The certificates' own dates are the only state.

use jiff::{SignedDuration, Timestamp};

use crate::issue::BACKDATE;
use crate::{Authority, Certificate, Error, KeyPair, Subject, certificates};

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// All that replicas share.
#[derive(Clone, PartialEq, Eq)]
pub struct Material {
    /// What they serve.
    pub leaf: KeyPair,
    /// The CAs to trust, the newest first, and the newest one's key.
    pub authorities: KeyPair,
}

impl Material {
    /// Checks that every part is readable and fits the others.
    pub fn check(&self) -> Result<(), Error> {
        self.leaf.certified()?;
        Authority::open(&self.authorities)?;
        let leaf = Certificate::first_in(&self.leaf.certificate)?;
        let authorities = certificates(&self.authorities.certificate)?;
        if !authorities.iter().any(|ca| leaf.is_signed_by(ca)) {
            return Err(Error::Mismatch);
        }
        Ok(())
    }
}

/// What a rotation did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    AddedCa,
    RenewedLeaf,
    DroppedOldCa,
}

/// The rules of rotation. A certificate is replaced when a third of its life is left.
#[derive(Clone, Debug)]
pub struct Rotation {
    /// The DNS names and IP addresses that the leaf must have.
    pub names: Vec<String>,
    /// The time between the steps of replacing a CA.
    pub overlap: SignedDuration,
}

impl Rotation {
    /// How long a leaf is valid.
    pub const LEAF_LIFETIME: SignedDuration = DAY.saturating_mul(90);
    /// How long a CA is valid.
    pub const CA_LIFETIME: SignedDuration = DAY.saturating_mul(5 * 365);

    /// A new CA and its leaf.
    pub fn start(&self, now: Timestamp) -> Result<Material, Error> {
        let authorities = new_ca(now)?;
        Ok(Material {
            leaf: new_leaf(&Authority::open(&authorities)?, &self.names, now)?,
            authorities,
        })
    }

    /// The next state, if a step is due. `published` says that the API server has the whole bundle.
    pub fn advance(
        &self,
        current: &Material,
        published: bool,
        now: Timestamp,
    ) -> Result<Option<(Step, Material)>, Error> {
        let newest = Authority::open(&current.authorities)?;
        let ca = newest.certificate();
        let leaf = Certificate::first_in(&current.leaf.certificate)?;
        let bundle = &current.authorities.certificate;
        let has_old_ca = certificates(bundle)?.len() > 1;
        let mut next = current.clone();

        if !has_old_ca && is_aging(ca, now) {
            next.authorities = new_ca(now)?;
            next.authorities.certificate += bundle;
            return Ok(Some((Step::AddedCa, next)));
        }

        // Replicas may differ in their names, so none is ever dropped.
        let mut names = leaf.names.clone();
        names.extend(self.names.iter().filter(|name| !leaf.names.contains(name)).cloned());
        let is_useless = names.len() > leaf.names.len() || leaf.not_after <= now;
        let is_under_newest_ca = leaf.is_signed_by(ca);
        let is_due = if is_under_newest_ca {
            is_aging(&leaf, now)
        } else {
            published && self.has_settled(ca, now)
        };
        if is_useless || is_due {
            next.leaf = new_leaf(&newest, &names, now)?;
            return Ok(Some((Step::RenewedLeaf, next)));
        }

        if has_old_ca && is_under_newest_ca && self.has_settled(&leaf, now) {
            next.authorities.certificate = ca.pem();
            return Ok(Some((Step::DroppedOldCa, next)));
        }
        Ok(None)
    }

    /// Whether the overlap has passed since `certificate` was issued.
    fn has_settled(&self, certificate: &Certificate, now: Timestamp) -> bool {
        now.duration_since(certificate.not_before) >= BACKDATE + self.overlap
    }
}

fn is_aging(certificate: &Certificate, now: Timestamp) -> bool {
    let lifetime = certificate.not_after.duration_since(certificate.not_before);
    let left = certificate.not_after.duration_since(now);
    left <= lifetime / 3
}

fn new_ca(now: Timestamp) -> Result<KeyPair, Error> {
    let subject = Subject {
        // Two CAs in one bundle should not share a name.
        common_name: &format!("admitd CA {}", now.as_second()),
        organization: "admitd",
        lifetime: Rotation::CA_LIFETIME,
    };
    Authority::generate(subject, now)
}

fn new_leaf(ca: &Authority, names: &[String], now: Timestamp) -> Result<KeyPair, Error> {
    let subject = Subject {
        common_name: "admitd",
        organization: "admitd",
        lifetime: Rotation::LEAF_LIFETIME,
    };
    ca.issue(subject, names, now)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn rotation(name: &str) -> Rotation {
        Rotation {
            names: vec![name.into()],
            overlap: SignedDuration::from_mins(10),
        }
    }

    /// Takes every step that is due.
    fn settle(material: &mut Material, published: bool, now: Timestamp) -> Vec<Step> {
        let mut steps = Vec::new();
        while let Some((step, next)) = rotation("a.svc").advance(material, published, now).unwrap() {
            next.check().unwrap();
            *material = next;
            steps.push(step);
            assert!(steps.len() < 5, "{steps:?}");
        }
        steps
    }

    #[test]
    fn a_leaf_is_renewed_under_the_same_ca() {
        let mut material = rotation("a.svc").start(START).unwrap();
        let authorities = material.authorities.clone();
        assert_eq!(settle(&mut material, true, START + DAY * 59), []);
        assert_eq!(settle(&mut material, true, START + DAY * 61), [Step::RenewedLeaf]);
        assert!(material.authorities == authorities);
    }

    #[test]
    fn a_ca_is_replaced_in_three_steps_and_waits_to_be_published() {
        let mut material = rotation("a.svc").start(START).unwrap();
        assert_eq!(settle(&mut material, true, START + DAY * 1200), [Step::RenewedLeaf]);
        let at = |minutes| START + DAY * 1220 + SignedDuration::from_mins(minutes);
        assert_eq!(settle(&mut material, true, at(0)), [Step::AddedCa]);
        assert_eq!(settle(&mut material, true, at(9)), []);
        assert_eq!(settle(&mut material, false, at(11)), []);
        assert_eq!(settle(&mut material, true, at(11)), [Step::RenewedLeaf]);
        assert_eq!(settle(&mut material, true, at(20)), []);
        assert_eq!(settle(&mut material, true, at(22)), [Step::DroppedOldCa]);
        assert_eq!(certificates(&material.authorities.certificate).unwrap().len(), 1);
    }

    #[test]
    fn everything_expired_recovers_at_once() {
        let mut material = rotation("a.svc").start(START).unwrap();
        assert_eq!(
            settle(&mut material, false, START + DAY * 4000),
            [Step::AddedCa, Step::RenewedLeaf]
        );
    }

    #[test]
    fn a_new_name_joins_the_old_ones() {
        let mut material = rotation("127.0.0.1").start(START).unwrap();
        assert_eq!(settle(&mut material, true, START), [Step::RenewedLeaf]);
        assert_eq!(
            Certificate::first_in(&material.leaf.certificate).unwrap().names,
            ["127.0.0.1", "a.svc"]
        );
    }

    #[test]
    fn halves_of_two_pairs_are_refused() {
        let mut one = rotation("a").start(START).unwrap();
        let other = rotation("a").start(START).unwrap();
        one.leaf.key = other.leaf.key;
        assert!(matches!(one.check(), Err(Error::Mismatch)));
    }
}
