//! Which addresses belong to the public internet (the IANA special-purpose registries, RFC 6890).

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether an address is loopback, private, link-local or otherwise not a public host.
pub fn is_internal(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_internal_v4(address),
        IpAddr::V6(address) => is_internal_v6(address),
    }
}

fn is_internal_v4(address: Ipv4Addr) -> bool {
    match address.octets() {
        // "This network", which Linux delivers locally; multicast; reserved; broadcast.
        [0 | 224.., ..] => true,
        // Carrier-grade NAT, protocol assignments and benchmarking, all used for private networks.
        [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] => true,
        // Azure's host agent, which has a public address but answers only inside a machine.
        [168, 63, 129, 16] => true,
        _ => address.is_loopback() || address.is_private() || address.is_link_local(),
    }
}

fn is_internal_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 deliver to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_internal_v4(embedded(high, low)),
        // Teredo carries one too, obscured.
        [0x2001, 0, ..] => true,
        [first, ..] => !(0x2000..0x4000).contains(&first),
    }
}
