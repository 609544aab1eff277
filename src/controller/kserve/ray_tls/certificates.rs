//! The data of a namespace's Secret `ray-tls`: the CAs to trust, and a certificate for each running Pod.
//!
//! A Pod copies its files once, when it starts. So a namespace whose Pods have certificates from an earlier CA moves
//! to its own CA in steps, and at each step every Pod trusts every other:
//!
//! | While a running Pod | `ca.crt` has | New certificates are from |
//! | --- | --- | --- |
//! | trusts only the earlier CA | both | the earlier CA |
//! | has a certificate from the earlier CA | both | the namespace's |
//! | otherwise | the namespace's CA | the namespace's |

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use admitd_certs::{Authority, Certificate, Error, Subject, certificates};
use jiff::{SignedDuration, Timestamp};

const CA_KEY: &str = "ca.crt";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const LEAF_LIFETIME: SignedDuration = DAY.saturating_mul(3 * 365);
const REPLACE_LEAF_WITHIN: SignedDuration = DAY.saturating_mul(30);
/// Tenants can write the Secret, and each CA in it costs a signature check for each Pod.
const MAX_EARLIER_CAS: usize = 4;

pub(super) type Data = BTreeMap<String, String>;

/// What a Pod's owner should know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Problem {
    /// The Pod has copied a certificate that is no longer in the Secret.
    Replaced,
    /// Its new certificate is from a CA that older Pods do not trust.
    NotTrusted,
    /// It has copied an earlier CA, and so accepts whoever has a certificate from that.
    EarlierCa,
}

/// A running Pod, and what the Secret has for it.
struct Pod<'a> {
    ip: &'a str,
    /// Its certificate and key, as they are stored. Empty if there are none.
    entry: &'a str,
    /// `None` if the entry is missing, broken or about to expire.
    issuer: Option<Issuer>,
}

#[derive(Clone, Copy, PartialEq)]
enum Issuer {
    Own {
        /// Whether the Pod has copied an earlier CA too.
        trusts_earlier_ca: bool,
    },
    Earlier {
        /// Among [`Certificates::earlier_cas`].
        index: usize,
        /// Whether the Pod has copied the namespace's CA too.
        trusts_own_ca: bool,
    },
}

pub(super) struct Certificates<'a> {
    namespace: &'a str,
    own_ca: &'a Authority,
    earlier_cas: Vec<Certificate>,
    pods: Vec<Pod<'a>>,
    now: Timestamp,
}

impl<'a> Certificates<'a> {
    /// `stored` is the data of the Secret, and `ips` are those of the running Pods.
    pub fn read(
        namespace: &'a str,
        own_ca: &'a Authority,
        stored: Option<&'a Data>,
        ips: impl Iterator<Item = &'a str>,
        now: Timestamp,
    ) -> Self {
        let value = |key: &str| stored.and_then(|data| data.get(key)).map_or("", String::as_str);
        let mut earlier_cas = certificates(value(CA_KEY)).unwrap_or_default();
        earlier_cas.retain(|ca| ca.fingerprint() != own_ca.certificate().fingerprint() && ca.not_after > now);
        earlier_cas.truncate(MAX_EARLIER_CAS);
        let mut all = Self {
            namespace,
            own_ca,
            earlier_cas,
            pods: Vec::new(),
            now,
        };
        for ip in ips {
            let entry = value(&key_of(ip));
            let issuer = all.issuer_of(entry);
            all.pods.push(Pod { ip, entry, issuer });
        }
        all
    }

    fn issuer_of(&self, entry: &str) -> Option<Issuer> {
        let leaf = Certificate::first_in(entry).ok()?;
        // A certificate cannot outlive its CA, so under one that is about to expire a new one would be no better.
        let lasts = leaf.not_after.duration_since(self.now) > REPLACE_LEAF_WITHIN;
        let is_good_under = |ca: &Certificate| leaf.is_signed_by(ca) && (lasts || leaf.not_after >= ca.not_after);
        if is_good_under(self.own_ca.certificate()) {
            let trusts_earlier_ca = leaf.organizations.contains(&self.mark());
            return Some(Issuer::Own { trusts_earlier_ca });
        }
        let index = self.earlier_cas.iter().position(is_good_under)?;
        // Without this, a tenant could paste in another team's certificate, and get one of their own from its CA.
        leaf.has_key_in(entry).then(|| Issuer::Earlier {
            index,
            trusts_own_ca: leaf.organizations.contains(&self.mark()),
        })
    }

    /// The organization of a certificate that is issued while `ca.crt` has both the namespace's CA and an earlier one.
    /// It shows later that its Pod has copied both.
    fn mark(&self) -> String {
        self.own_ca.certificate().fingerprint()
    }

    /// The earlier CA that must sign new certificates, because a running Pod trusts no other.
    pub fn required_signer(&self) -> Option<&Certificate> {
        self.pods.iter().find_map(|pod| match pod.issuer? {
            Issuer::Earlier {
                index,
                trusts_own_ca: false,
            } => self.earlier_cas.get(index),
            Issuer::Earlier { .. } | Issuer::Own { .. } => None,
        })
    }

    /// The data that the Secret should have, and the problem of each Pod in order.
    /// `earlier_ca` is the [required signer](Self::required_signer), if its key was found.
    pub fn complete(&self, earlier_ca: Option<&Authority>) -> Result<(Data, Vec<Option<Problem>>), Error> {
        let mut data = Data::from([(CA_KEY.into(), self.trusted_cas())]);
        let mut problems = Vec::new();
        for pod in &self.pods {
            let entry = match pod.issuer {
                Some(_) => pod.entry.into(),
                None => self.issue(pod.ip, earlier_ca.unwrap_or(self.own_ca))?,
            };
            data.insert(key_of(pod.ip), entry);
            problems.push(match pod.issuer {
                Some(Issuer::Own {
                    trusts_earlier_ca: false,
                }) => None,
                Some(_) => Some(Problem::EarlierCa),
                None if !pod.entry.is_empty() => Some(Problem::Replaced),
                None if earlier_ca.is_none() && self.required_signer().is_some() => Some(Problem::NotTrusted),
                None => None,
            });
        }
        Ok((data, problems))
    }

    /// The namespace's CA, and each earlier one that a running Pod has its certificate from.
    fn trusted_cas(&self) -> String {
        let mut pem = self.own_ca.certificate().pem();
        for (position, ca) in self.earlier_cas.iter().enumerate() {
            let is_issuer = |pod: &Pod| matches!(pod.issuer, Some(Issuer::Earlier { index, .. }) if index == position);
            if self.pods.iter().any(is_issuer) {
                pem += &ca.pem();
            }
        }
        pem
    }

    fn issue(&self, ip: &str, signer: &Authority) -> Result<String, Error> {
        let trusts_earlier_ca = self
            .pods
            .iter()
            .any(|pod| matches!(pod.issuer, Some(Issuer::Earlier { .. })));
        let subject = Subject {
            common_name: ip,
            organization: &if trusts_earlier_ca {
                self.mark()
            } else {
                "admitd".into()
            },
            lifetime: LEAF_LIFETIME,
        };
        let services = format!("*.{}.svc.cluster.local", self.namespace);
        let names = [ip, "127.0.0.1", &services, "localhost"].map(String::from);
        let leaf = signer.issue(subject, &names, self.now)?;
        Ok(leaf.certificate + &leaf.key)
    }
}

/// The key of a Pod's entry. The script of its init container makes the same.
fn key_of(ip: &str) -> String {
    ip.replace(':', "-")
}
