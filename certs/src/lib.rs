//! Issuing, rotating and serving certificates. No I/O: callers bring the PEM text and the time.

mod inspect;
mod issue;
mod resolver;
mod rotation;

pub use inspect::{Certificate, certificates};
pub use issue::{Authority, KeyPair, Subject};
pub use resolver::{Resolver, provider};
pub use rotation::{Material, Rotation, Step};

/// Why a certificate could not be read, made or used. It never holds key material.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text holds no valid certificate.
    #[error("there is no readable PEM certificate")]
    Certificate,
    /// The text holds no usable private key.
    #[error("there is no readable PEM private key")]
    Key,
    /// The key is not the certificate's, or is of a kind that TLS cannot use here.
    #[error("the key does not go with the certificate")]
    Mismatch,
    /// Generating or signing failed.
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}
