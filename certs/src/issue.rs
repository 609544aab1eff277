//! Making CAs and leaves. New keys are ECDSA P-256.

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use time::OffsetDateTime;

use crate::{Certificate, Error};

/// How far `notBefore` lies in the past, for clocks that are behind ours.
pub(crate) const BACKDATE: SignedDuration = SignedDuration::from_mins(5);

/// A certificate and its private key, as PEM. It has no `Debug`, so it cannot end up in a log.
#[derive(Clone, PartialEq, Eq)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

impl Certificate {
    /// Whether `pem` has its private key.
    pub fn has_key_in(&self, pem: &str) -> bool {
        signing_key(pem).is_ok_and(|key| self.has_public_key(key.public_key_raw()))
    }
}

/// Whom a certificate is for, and for how long.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub common_name: &'a str,
    pub organization: &'a str,
    pub lifetime: SignedDuration,
}

impl Subject<'_> {
    fn params(&self, names: &[String], now: Timestamp, limit: Timestamp) -> Result<CertificateParams, Error> {
        let time = |offset| {
            let at = now.saturating_add(offset).unwrap_or(now).min(limit);
            OffsetDateTime::from_unix_timestamp(at.as_second()).map_err(|_| rcgen::Error::Time)
        };
        // With no serial number given, one is derived from the key, which is random.
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name = DistinguishedName::new();
        params
            .distinguished_name
            .push(DnType::OrganizationName, self.organization);
        params.distinguished_name.push(DnType::CommonName, self.common_name);
        params.not_before = time(-BACKDATE)?;
        params.not_after = time(self.lifetime)?;
        Ok(params)
    }
}

/// A CA that can sign.
pub struct Authority {
    issuer: Issuer<'static, rcgen::KeyPair>,
    certificate: Certificate,
}

impl Authority {
    /// Makes a self-signed CA.
    pub fn generate(subject: Subject, now: Timestamp) -> Result<KeyPair, Error> {
        let mut params = subject.params(&[], now, Timestamp::MAX)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = new_key()?;
        Ok(KeyPair {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Opens the first certificate of `pair` with its key.
    pub fn open(pair: &KeyPair) -> Result<Self, Error> {
        let certificate = Certificate::first_in(&pair.certificate)?;
        let key = signing_key(&pair.key)?;
        if !certificate.has_public_key(key.public_key_raw()) {
            return Err(Error::Mismatch);
        }
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&certificate.der, key)?,
            certificate,
        })
    }

    /// Its own certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// Issues a leaf for servers and clients, with these DNS names and IP addresses. It never
    /// outlives the CA.
    pub fn issue(&self, subject: Subject, names: &[String], now: Timestamp) -> Result<KeyPair, Error> {
        let mut params = subject.params(names, now, self.certificate.not_after)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(KeyPair {
            certificate: params.signed_by(&key, &self.issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// rcgen's default is P-384, which takes the API server several times as long to verify on each new connection.
fn new_key() -> Result<rcgen::KeyPair, rcgen::Error> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Reads PKCS#8, or an RSA key in PKCS#1 under either label: Open Data Hub writes the wrong one.
fn signing_key(pem: &str) -> Result<rcgen::KeyPair, Error> {
    let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| Error::Key)?;
    if let Ok(key) = rcgen::KeyPair::try_from(der.secret_der()) {
        return Ok(key);
    }
    let wrapped = rsa_in_pkcs8(der.secret_der()).ok_or(Error::Key)?;
    rcgen::KeyPair::try_from(wrapped).map_err(|_| Error::Key)
}

/// Wraps an RSA key as `PrivateKeyInfo` (RFC 5208), the only form that rcgen reads with ring.
fn rsa_in_pkcs8(pkcs1: &[u8]) -> Option<Vec<u8>> {
    const SEQUENCE: u8 = 0x30;
    const OCTET_STRING: u8 = 0x04;
    const VERSION_AND_RSA_ENCRYPTION: &[u8] =
        b"\x02\x01\x00\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";

    let mut fields = VERSION_AND_RSA_ENCRYPTION.to_vec();
    fields.extend(der_element(OCTET_STRING, pkcs1)?);
    der_element(SEQUENCE, &fields)
}

fn der_element(tag: u8, content: &[u8]) -> Option<Vec<u8>> {
    // Every RSA key is long enough to need a length of two bytes.
    const TWO_LENGTH_BYTES: u8 = 0x82;

    let length = u16::try_from(content.len()).ok()?;
    let mut element = vec![tag, TWO_LENGTH_BYTES];
    element.extend(length.to_be_bytes());
    element.extend(content);
    Some(element)
}

#[cfg(test)]
mod tests {
    use rcgen::{PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384};

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const SUBJECT: Subject = Subject {
        common_name: "test",
        organization: "test",
        lifetime: SignedDuration::from_hours(1),
    };

    fn is_p256(pair: &KeyPair) -> bool {
        signing_key(&pair.key).unwrap().is_compatible(&PKCS_ECDSA_P256_SHA256)
    }

    #[test]
    fn new_keys_are_p256() {
        let ca = Authority::generate(SUBJECT, NOW).unwrap();
        let leaf = Authority::open(&ca).unwrap().issue(SUBJECT, &[], NOW).unwrap();
        assert!(is_p256(&ca) && is_p256(&leaf));
    }

    #[test]
    fn a_stored_p384_ca_still_issues() {
        let mut params = SUBJECT.params(&[], NOW, Timestamp::MAX).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let key = rcgen::KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap();
        let ca = KeyPair {
            certificate: params.self_signed(&key).unwrap().pem(),
            key: key.serialize_pem(),
        };
        let authority = Authority::open(&ca).unwrap();
        let leaf = authority.issue(SUBJECT, &[], NOW).unwrap();
        let certificate = Certificate::first_in(&leaf.certificate).unwrap();
        assert!(certificate.is_signed_by(authority.certificate()));
    }
}
