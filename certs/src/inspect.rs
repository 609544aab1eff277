//! Reading certificates.

use std::net::IpAddr;

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate};

use crate::Error;

/// What rotation needs to know of a certificate.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub(crate) der: CertificateDer<'static>,
    /// When it becomes valid.
    pub not_before: Timestamp,
    /// When it expires.
    pub not_after: Timestamp,
    /// Its DNS names and IP addresses.
    pub names: Vec<String>,
    /// The organizations in its subject.
    pub organizations: Vec<String>,
    /// Whether it may sign others.
    pub is_ca: bool,
}

/// The certificates in PEM text, in order. There is at least one.
pub fn certificates(pem: &str) -> Result<Vec<Certificate>, Error> {
    let mut all = Vec::new();
    for der in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        let der = der.map_err(|_| Error::Certificate)?;
        all.push(Certificate::from_der(der).ok_or(Error::Certificate)?);
    }
    if all.is_empty() {
        return Err(Error::Certificate);
    }
    Ok(all)
}

impl Certificate {
    /// The first certificate in PEM text.
    pub fn first_in(pem: &str) -> Result<Self, Error> {
        certificates(pem)?.into_iter().next().ok_or(Error::Certificate)
    }

    fn from_der(der: CertificateDer<'static>) -> Option<Self> {
        let parsed = parse(&der)?;
        let mut names = Vec::new();
        if let Some(extension) = parsed.subject_alternative_name().ok()? {
            names.extend(extension.value.general_names.iter().filter_map(name_as_text));
        }
        let organizations = parsed.subject().iter_organization();
        Some(Self {
            organizations: organizations.flat_map(|name| name.as_str()).map(String::from).collect(),
            not_before: timestamp(parsed.validity().not_before),
            not_after: timestamp(parsed.validity().not_after),
            names,
            is_ca: parsed.is_ca(),
            der,
        })
    }

    /// The certificate alone, as PEM.
    pub fn pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.to_vec()), config)
    }

    /// Its SHA-256 fingerprint, in hex.
    pub fn fingerprint(&self) -> String {
        HEXLOWER.encode(digest(&SHA256, &self.der).as_ref())
    }

    /// Whether the key of `ca` signed it.
    pub fn is_signed_by(&self, ca: &Self) -> bool {
        let Some(own) = parse(&self.der) else { return false };
        let Some(ca) = parse(&ca.der) else { return false };
        own.verify_signature(Some(ca.public_key())).is_ok()
    }

    pub(crate) fn has_public_key(&self, raw: &[u8]) -> bool {
        parse(&self.der).is_some_and(|own| own.public_key().subject_public_key.data == raw)
    }
}

fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    let (_rest, certificate) = X509Certificate::from_der(der).ok()?;
    Some(certificate)
}

fn timestamp(time: ASN1Time) -> Timestamp {
    // A certificate that never expires says 9999-12-31, a day past the library's range.
    Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX)
}

fn name_as_text(name: &GeneralName) -> Option<String> {
    match *name {
        GeneralName::DNSName(dns) => Some(dns.to_owned()),
        GeneralName::IPAddress(bytes) => Some(ip_address(bytes)?.to_string()),
        _ => None,
    }
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    if let Ok(v4) = <[u8; 4]>::try_from(bytes) {
        return Some(v4.into());
    }
    let v6 = <[u8; 16]>::try_from(bytes).ok()?;
    Some(v6.into())
}
