//! Reading certificates.

use std::net::IpAddr;

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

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
    /// Whether it may sign others.
    pub is_ca: bool,
}

/// The certificates in PEM text, in order. There is at least one.
pub fn certificates(pem: &str) -> Result<Vec<Certificate>, Error> {
    let read = |der: Result<_, _>| der.ok().and_then(Certificate::from_der).ok_or(Error::Certificate);
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .map(read)
        .collect::<Result<_, _>>()?;
    if all.is_empty() {
        Err(Error::Certificate)
    } else {
        Ok(all)
    }
}

impl Certificate {
    /// The first certificate in PEM text.
    pub fn first_in(pem: &str) -> Result<Self, Error> {
        certificates(pem)?.into_iter().next().ok_or(Error::Certificate)
    }

    fn from_der(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = X509Certificate::from_der(&der).ok()?;
        let name = |name: &GeneralName| match *name {
            GeneralName::DNSName(dns) => Some(dns.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                Some(v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
            }
            _ => None,
        };
        let alternatives = parsed.subject_alternative_name().ok()?;
        // A certificate that never expires says 9999-12-31, a day past the library's range.
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        Some(Self {
            not_before: time(parsed.validity().not_before.timestamp()),
            not_after: time(parsed.validity().not_after.timestamp()),
            names: alternatives
                .iter()
                .flat_map(|all| &all.value.general_names)
                .filter_map(name)
                .collect(),
            is_ca: parsed.is_ca(),
            der,
        })
    }

    /// The certificate alone, as PEM.
    pub fn pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.to_vec()), config)
    }

    /// Whether the key of `ca` signed it.
    pub fn is_signed_by(&self, ca: &Self) -> bool {
        match (X509Certificate::from_der(&self.der), X509Certificate::from_der(&ca.der)) {
            (Ok((_, own)), Ok((_, ca))) => own.verify_signature(Some(ca.public_key())).is_ok(),
            _ => false,
        }
    }

    pub(crate) fn has_public_key(&self, raw: &[u8]) -> bool {
        X509Certificate::from_der(&self.der).is_ok_and(|(_, own)| own.public_key().subject_public_key.data == raw)
    }
}
