//! Where a listener binds.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::{fmt, io};

use serde::Deserialize;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

const BACKLOG: i32 = 1024;

/// `ip:port`, or `:port` for every address of the host.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ListenAddress {
    ip: Option<IpAddr>,
    port: u16,
}

impl ListenAddress {
    pub fn any(port: u16) -> Self {
        Self { ip: None, port }
    }

    /// Only loopback, unless an address is given.
    pub fn or_loopback(self) -> Self {
        Self {
            ip: self.ip.or(Some(Ipv4Addr::LOCALHOST.into())),
            ..self
        }
    }

    pub async fn bind(self) -> io::Result<TcpListener> {
        if let Some(ip) = self.ip {
            return TcpListener::bind((ip, self.port)).await;
        }
        match bind_both_families(self.port) {
            // The host has no IPv6.
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                TcpListener::bind((Ipv4Addr::UNSPECIFIED, self.port)).await
            }
            bound => bound,
        }
    }
}

fn bind_both_families(port: u16) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::IPV6, Type::STREAM, None)?;
    socket.set_only_v6(false)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let given = |address: SocketAddr| Self {
            ip: Some(address.ip()),
            port: address.port(),
        };
        let parsed = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(Self::any),
            None => text.parse().ok().map(given),
        };
        parsed.ok_or("expected an address such as :8443, 127.0.0.1:8443 or [::1]:8443")
    }
}

impl TryFrom<String> for ListenAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            Some(ip) => SocketAddr::new(ip, self.port).fmt(f),
            None => write!(f, ":{}", self.port),
        }
    }
}
