//! What a host can say about itself.

use super::machine::{Machine, Mode};
use super::process::Program;
use super::release::Os;
use super::{links, output};
use anyhow::Result;
use serde_json::Value;
use std::collections::BTreeMap;

const TIMEOUT: u64 = 10;

pub type Facts = BTreeMap<String, Value>;

/// The OS, architecture, addresses and name of the host, and what the programs in `facts.d` print.
pub fn gather(machine: &Machine) -> Result<Facts> {
    let mut facts = Facts::from([("architecture".to_owned(), std::env::consts::ARCH.into())]);
    if let Some(os) = Os::read(machine)? {
        facts.insert("os".to_owned(), os.id.into());
        facts.extend(
            os.version
                .map(|version| ("os_version".to_owned(), version.into())),
        );
    }
    if machine.mode == Mode::Live {
        let interfaces = if_addrs::get_if_addrs()?
            .into_iter()
            .filter(|it| !it.is_loopback() && !it.is_link_local());
        let mut addresses: Vec<_> = interfaces.map(|interface| interface.ip()).collect();
        addresses.sort_unstable();
        facts.insert(
            "addresses".to_owned(),
            addresses.iter().map(ToString::to_string).collect(),
        );
        facts.insert(
            "hostname".to_owned(),
            rustix::system::uname().nodename().to_string_lossy().into(),
        );
    }
    let folder = links::follow(&machine.disk, &machine.settings_path("facts.d"))?;
    for name in machine
        .disk
        .list(&folder)?
        .iter()
        .filter(|name| !name.starts_with('.') && !name.ends_with('~'))
    {
        let path = format!("{folder}/{name}");
        let stat = machine.disk.stat(&links::follow(&machine.disk, &path)?)?;
        if stat.is_some_and(|stat| stat.is_file() && stat.attrs.mode & 0o111 != 0) {
            let program = if machine.mode == Mode::Outside {
                machine.disk.outside(&path)
            } else {
                path.clone().into()
            };
            let answer = Program::script(machine, path, program)
                .timeout(TIMEOUT)
                .query()?
                .checked();
            facts.extend(
                output::warn_if_failed(answer)
                    .map(|text| parse(name, &text))
                    .unwrap_or_default(),
            );
        }
    }
    Ok(facts)
}

/// A JSON object, or `NAME=VALUE` lines, or else one value that is named after the program.
fn parse(program: &str, text: &str) -> Facts {
    let pair = |line: &str| {
        let (name, value) = line
            .split_once('=')
            .filter(|(name, _)| !name.trim().contains(' '))?;
        Some((name.trim().to_owned(), value.trim().into()))
    };
    let pairs = || {
        text.lines()
            .filter(|line| !line.trim().is_empty())
            .map(pair)
            .collect()
    };
    let single = || {
        [(
            program.split('.').next().unwrap_or(program).to_owned(),
            text.trim().into(),
        )]
        .into()
    };
    serde_json::from_slice(text.as_bytes())
        .ok()
        .or_else(pairs)
        .unwrap_or_else(single)
}
