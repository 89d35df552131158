//! Looking up host names.
//!
//! A static glibc would load the modules that /etc/nsswitch.conf names from the host, and they
//! crash it unless the host has the very same glibc. So a static `fetch` is confined to the two
//! sources that glibc has had built in since 2.34, and leaves any others to the host's `getent`.

use super::machine::SYSTEM_PATH;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::process::{Command, Stdio};

const IS_STATIC: bool = cfg!(all(target_os = "linux", target_feature = "crt-static"));
const BUILT_IN_SOURCES: [&str; 2] = ["files", "dns"];
/// The exit status of `getent`.
const NOT_FOUND: i32 = 2;

/// The addresses of `name` on the running system, by its settings as they are now.
pub fn look_up(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let is_beyond_built_in = || {
        std::fs::read("/etc/nsswitch.conf")
            .is_ok_and(|text| has_other_sources(&String::from_utf8_lossy(&text)))
    };
    if IS_STATIC
        && is_beyond_built_in()
        && let Some(found) = ask_getent(name)
    {
        return Ok(found.into_iter().map(|it| (it, port).into()).collect());
    }
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    confine_glibc()?;
    Ok((name, port).to_socket_addrs()?.collect())
}

/// Whether nsswitch.conf says anything for hosts but the built-in sources, in their order.
fn has_other_sources(nsswitch: &str) -> bool {
    nsswitch
        .lines()
        .filter_map(|line| line.split('#').next()?.split_once(':'))
        .filter(|(database, _)| database.trim() == "hosts")
        .any(|(_, sources)| sources.split_whitespace().ne(BUILT_IN_SOURCES))
}

/// `None` if the host has no `getent` that works.
fn ask_getent(name: &str) -> Option<Vec<IpAddr>> {
    // It would be taken for an option, and not every `getent` knows `--`.
    if name.starts_with('-') {
        return Some(Vec::new());
    }
    // `ahosts` gives both families in the order to try them, but leaves out one in which the
    // host has only loopback.
    for database in ["ahosts", "hosts"] {
        let answer = Command::new("getent")
            .args([database, name])
            .env("PATH", SYSTEM_PATH)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        match answer.status.code()? {
            0 => return Some(addresses_in(&String::from_utf8_lossy(&answer.stdout))),
            NOT_FOUND => {}
            _ => return None,
        }
    }
    Some(Vec::new())
}

fn addresses_in(answer: &str) -> Vec<IpAddr> {
    let mut addresses: Vec<IpAddr> = answer
        .lines()
        .filter_map(|line| line.split_whitespace().next()?.parse().ok())
        .map(|address: IpAddr| address.to_canonical())
        .collect();
    // There is a line for each kind of socket.
    addresses.dedup();
    addresses
}

/// Makes glibc pass over nsswitch.conf for the rest of this process, even if the file changes.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn confine_glibc() -> io::Result<()> {
    use std::ffi::{c_char, c_int};
    use std::sync::LazyLock;

    unsafe extern "C" {
        /// From <nss.h>.
        fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
    }
    static STATUS: LazyLock<c_int> = LazyLock::new(|| {
        // SAFETY: both are C strings that last for ever. It must not run during a lookup, and
        // every lookup waits here first.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) }
    });
    match *STATUS {
        0 => Ok(()),
        _ => Err(io::Error::other("cannot set up name lookups")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_and_then_dns_need_no_help() {
        for text in [
            "",
            "passwd: sss",
            "hosts:\tfiles  dns # mdns\r\n",
            "#hosts: nis",
        ] {
            assert!(!has_other_sources(text), "{text}");
        }
        for text in [
            "hosts: files myhostname resolve [!UNAVAIL=return] dns",
            "passwd: files\n hosts : files dns myhostname",
            "hosts: files [NOTFOUND=return] dns",
            "hosts: dns files",
            "hosts: files",
        ] {
            assert!(has_other_sources(text), "{text}");
        }
    }

    #[test]
    fn each_address_of_an_answer_is_taken_once_and_in_order() {
        let answer = "::1   STREAM a.test\n::1   DGRAM\n::ffff:127.0.0.2 STREAM\n\nnoise\n";
        let expected: [IpAddr; 2] = ["::1", "127.0.0.2"].map(|it| it.parse().unwrap());
        assert_eq!(addresses_in(answer), expected);
    }
}
