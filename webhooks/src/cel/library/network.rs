//! IP addresses and CIDRs.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Library, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Ip(IpAddr);
opaque!(Ip, "net.IP");

/// It keeps its host bits.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Cidr(IpNet);
opaque!(Cidr, "net.CIDR");

pub(super) fn declare(env: &mut Library) {
    declare!(env, Function "ip", |text: Text| Ip::parse(&text)?);
    declare!(env, Function "isIP", |text: Text| Ip::parse(&text).is_some());
    declare!(env, Function "ip.isCanonical", |text: Text| Ip::parse(&text)?.0.to_string() == *text);
    declare!(env, Function "string", |ip: Ip| ip.0.to_string());
    declare!(env, Method "family", |ip: Ip| if ip.0.is_ipv4() { 4_i64 } else { 6 });
    declare!(env, Method "isUnspecified", |ip: Ip| ip.0.is_unspecified());
    declare!(env, Method "isLoopback", |ip: Ip| ip.0.is_loopback());
    declare!(env, Method "isLinkLocalUnicast", |ip: Ip| ip.is_link_local_unicast());
    declare!(env, Method "isLinkLocalMulticast", |ip: Ip| ip.is_link_local_multicast());
    declare!(env, Method "isGlobalUnicast", |ip: Ip| ip.is_global_unicast());

    declare!(env, Function "cidr", |text: Text| Cidr::parse(&text)?);
    declare!(env, Function "isCIDR", |text: Text| Cidr::parse(&text).is_some());
    declare!(env, Function "string", |cidr: Cidr| cidr.0.to_string());
    declare!(env, Method "containsIP", |cidr: Cidr, ip: Ip| cidr.0.contains(&ip.0));
    declare!(env, Method "containsIP", |cidr: Cidr, text: Text| cidr.0.contains(&Ip::parse(&text)?.0));
    declare!(env, Method "containsCIDR", |cidr: Cidr, other: Cidr| cidr.0.contains(&other.0));
    declare!(env, Method "containsCIDR", |cidr: Cidr, text: Text| cidr.0.contains(&Cidr::parse(&text)?.0));
    declare!(env, Method "ip", |cidr: Cidr| Ip(cidr.0.addr()));
    declare!(env, Method "masked", |cidr: Cidr| Cidr(cidr.0.trunc()));
    declare!(env, Method "prefixLength", |cidr: Cidr| i64::from(cidr.0.prefix_len()));
}

impl Ip {
    /// An IPv4 address in IPv6 form is refused, as it has two meanings.
    fn parse(text: &str) -> Option<Self> {
        text.parse()
            .ok()
            .filter(|ip: &IpAddr| ip.to_canonical() == *ip)
            .map(Self)
    }

    fn is_link_local_unicast(&self) -> bool {
        match self.0 {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        }
    }

    fn is_link_local_multicast(&self) -> bool {
        match self.0 {
            IpAddr::V4(ip) => ip.octets().starts_with(&[224, 0, 0]),
            IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
        }
    }

    /// As in Go, private addresses are among them.
    fn is_global_unicast(&self) -> bool {
        let is_broadcast = matches!(self.0, IpAddr::V4(ip) if ip.is_broadcast());
        let is_special = self.0.is_unspecified() || self.0.is_loopback() || self.0.is_multicast();
        !is_broadcast && !is_special && !self.is_link_local_unicast()
    }
}

impl Cidr {
    fn parse(text: &str) -> Option<Self> {
        let (address, length) = text.split_once('/')?;
        let bits = length.parse().ok().filter(|bits: &u8| bits.to_string() == length)?;
        IpNet::new(Ip::parse(address)?.0, bits).ok().map(Self)
    }
}
