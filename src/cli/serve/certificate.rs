//! Choosing where the server's certificate comes from.

use std::time::Duration;

use admitd_certs::Rotation;
use anyhow::Result;
use jiff::Timestamp;

use super::replica::Replica;
use super::tasks::Tasks;
use crate::server::registration::Target;
use crate::server::tls::{ManagedCertificate, SuppliedCertificate};

/// From the supplied files, else from the Secret, else made for this run.
pub fn start_certificate(replica: &Replica, tasks: &mut Tasks) -> Result<()> {
    let flags = &replica.options.tls;
    let overlap = Duration::from_secs(flags.tls_overlap_seconds.into());
    let shared = replica.shared.clone();
    let ca_bundle = replica.ca_bundle.clone();

    if let Some(certificate) = &flags.tls_cert
        && let Some(key) = &flags.tls_key
    {
        let ca = flags.tls_ca.as_deref();
        let supplied = SuppliedCertificate::load(certificate, key, ca, overlap, shared, ca_bundle)?;
        tasks.spawn("certificate", supplied.run());
        return Ok(());
    }

    let host = match &replica.target {
        Some(target) => target.host(),
        None => Target::usual(&replica.namespace).host(),
    };
    let mut rotation = Rotation {
        names: vec![host],
        overlap: overlap.try_into()?,
    };
    if let Some(cluster) = &replica.cluster {
        let namespace = replica.namespace.clone();
        let managed = ManagedCertificate::new(cluster.clone(), namespace, rotation, shared, ca_bundle);
        tasks.spawn("certificate", managed.run());
        return Ok(());
    }

    let loopback = ["localhost", "127.0.0.1", "::1"];
    rotation.names.extend(loopback.map(String::from));
    let material = rotation.start(Timestamp::now())?;
    shared.certificate.install(&material.leaf)?;
    ca_bundle.set_wanted(&material.authorities.certificate);
    Ok(())
}
