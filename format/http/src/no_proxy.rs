//! The list of hosts that are reached without a proxy.

use std::net::IpAddr;

/// Whether `list` covers `host`, as a URL has it. Nothing is looked up, so a name is never covered
/// by an address. An entry that is not understood covers nothing.
pub fn covers(list: &str, host: &str) -> bool {
    // It is a wildcard only on its own.
    if list == "*" {
        return true;
    }
    let mut entries = list.split([',', ' ', '\t']);
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => entries.any(|entry| is_in_network(address, entry) == Some(true)),
        Err(_) => entries.any(|entry| is_in_domain(host, entry)),
    }
}

fn is_in_domain(host: &str, domain: &str) -> bool {
    let normal = |name: &str| name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
    let domain = normal(domain.strip_prefix('.').unwrap_or(domain));
    !domain.is_empty()
        && normal(host)
            .strip_suffix(&domain)
            .is_some_and(|below| below.is_empty() || below.ends_with('.'))
}

/// `None` if `entry` is not an address or network of the same family.
fn is_in_network(address: IpAddr, entry: &str) -> Option<bool> {
    let (network, bits) = entry.split_once('/').unwrap_or((entry, "0"));
    let (shared_bits, all_bits) = match (address, network.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(match bits.parse().ok()? {
        // curl takes /0 for no prefix, and not for everything.
        0 => shared_bits == all_bits,
        bits => shared_bits >= bits,
    })
}

#[cfg(test)]
mod tests {
    use super::covers;

    /// `tests/curl.rs` has the rest. curl 7.88 compares IPv6 addresses as text, unlike its manual.
    #[test]
    fn ipv6_addresses_and_networks_are_compared_by_their_bits() {
        for entry in [
            "2001:DB8:0::1",
            "2001:db8::/32",
            "2001:db9::/31",
            "2001:db8::/127",
        ] {
            assert!(covers(entry, "[2001:db8::1]"), "{entry}");
        }
        for entry in [
            "2001:db8::",
            "2001:db9::/32",
            "2001:db8::1/129",
            "[2001:db8::1]",
            "::/0",
        ] {
            assert!(!covers(entry, "[2001:db8::1]"), "{entry}");
        }
    }
}
