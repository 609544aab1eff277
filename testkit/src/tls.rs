//! Raw TLS connections, for tests that an HTTP client is too polite for.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use admitd_certs::{KeyPair, Rotation};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, ServerConfig, SignatureScheme, StreamOwned,
    SupportedProtocolVersion,
};
use socket2::{Domain, Socket, Type};

/// A new CA's certificate, and a leaf from it for `name`.
pub fn identity(name: &str) -> (String, KeyPair) {
    let rotation = Rotation {
        names: vec![name.into()],
        overlap: Default::default(),
    };
    let material = rotation.start(jiff::Timestamp::now()).unwrap();
    (material.authorities.certificate, material.leaf)
}

fn resolver(pair: &KeyPair) -> Arc<SingleCertAndKey> {
    Arc::new(pair.certified().unwrap().into())
}

/// A connection to a loopback port from 127.0.0.2, which the server cannot tell from another Pod's.
pub fn dial_as_stranger(port: u16) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 2], 0)).into()).unwrap();
    socket
        .connect(&SocketAddr::from(([127, 0, 0, 1], port)).into())
        .unwrap();
    socket.set_read_timeout(Some(crate::PATIENCE)).unwrap();
    socket.into()
}

/// A connection to a loopback port that trusts any server. The handshake happens on first use.
pub fn connect(
    port: u16,
    client: Option<&KeyPair>,
    only: Option<&'static SupportedProtocolVersion>,
) -> StreamOwned<ClientConnection, TcpStream> {
    over(TcpStream::connect(("127.0.0.1", port)).unwrap(), client, only)
}

/// The same, over `socket`.
pub fn over(
    socket: TcpStream,
    client: Option<&KeyPair>,
    only: Option<&'static SupportedProtocolVersion>,
) -> StreamOwned<ClientConnection, TcpStream> {
    let versions = match only {
        Some(version) => vec![version],
        None => rustls::ALL_VERSIONS.to_vec(),
    };
    let builder = ClientConfig::builder_with_provider(admitd_certs::provider().into())
        .with_protocol_versions(&versions)
        .unwrap();
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Trusting));
    let config = match client {
        Some(pair) => builder.with_client_cert_resolver(resolver(pair)),
        None => builder.with_no_client_auth(),
    };
    socket.set_read_timeout(Some(crate::PATIENCE)).unwrap();
    socket.set_nodelay(true).unwrap();
    let connection = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(connection, socket)
}

/// The settings of a server that presents `pair`.
pub fn server_config(pair: &KeyPair) -> Arc<ServerConfig> {
    let builder = ServerConfig::builder_with_provider(admitd_certs::provider().into())
        .with_safe_default_protocol_versions()
        .unwrap();
    builder.with_no_client_auth().with_cert_resolver(resolver(pair)).into()
}

/// Whether the server on `port` presents the certificate of `pair`.
pub fn serves(port: u16, pair: &KeyPair) -> bool {
    let mut stream = connect(port, None, None);
    stream.conn.complete_io(&mut stream.sock).unwrap();
    stream.conn.peer_certificates() == Some(&pair.certified().unwrap().cert)
}

#[derive(Debug)]
struct Trusting;

type Signature = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Trusting {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signature {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signature {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        admitd_certs::provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}
