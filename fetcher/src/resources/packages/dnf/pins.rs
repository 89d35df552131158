//! Keeping `dnf upgrade` from moving a stated version.
//!
//! dnf's `versionlock` is a plugin that hosts seldom have, and dnf reads no folder of settings. So
//! the packages are excluded by a part at the end of `dnf.conf`.

use crate::files::target::Item;
use crate::os::machine::Machine;
use crate::resources::packages::manager::Pin;
use crate::state::store::Content;
use anyhow::Result;
use imprint_format::entry::{Entry, EntryKind};

const SETTINGS_FILE: &str = "/etc/dnf/dnf.conf";
const HEADING: &str = "# imprint keeps these packages at the versions that the site states.";
const PART_LINES: usize = 3;

pub fn item(machine: &Machine, pins: &[Pin]) -> Result<Item> {
    let names = pins.iter().map(|pin| pin.name);
    let text = part(&own_settings(machine)?, names);
    Ok(Item {
        entry: Entry::new(SETTINGS_FILE.parse()?, EntryKind::Append),
        content: Some(Content::of(text.into())),
    })
}

/// The host's `dnf.conf` without our part.
pub fn own_settings(machine: &Machine) -> Result<String> {
    let text = machine.read_text(SETTINGS_FILE)?.unwrap_or_default();
    let mut lines: Vec<&str> = text.lines().collect();
    if let Some(start) = lines.iter().position(|line| *line == HEADING) {
        lines.drain(start..lines.len().min(start + PART_LINES));
    }
    Ok(lines.join("\n") + "\n")
}

/// A later setting replaces an earlier one, so ours has to repeat what the host excludes itself.
fn part<'a>(own_settings: &'a str, names: impl Iterator<Item = &'a str>) -> String {
    let mut section = "";
    let mut excluded: Vec<&str> = Vec::new();
    let mut is_in_list = false;
    for line in own_settings
        .lines()
        .filter(|line| !line.starts_with(['#', ';']))
    {
        if !line.starts_with([' ', '\t']) {
            let (key, _) = line.split_once('=').unwrap_or((line, ""));
            section = if line.starts_with('[') {
                line.trim_end()
            } else {
                section
            };
            is_in_list = section == "[main]" && key.trim_end() == "excludepkgs";
        }
        match line.split_once('=') {
            Some((_, value)) if is_in_list => excluded = value.split_whitespace().collect(),
            None if is_in_list => excluded.extend(line.split_whitespace()),
            _ => {}
        }
    }
    excluded.extend(names);
    format!("{HEADING}\n[main]\nexcludepkgs={}\n", excluded.join(" "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_the_host_excludes_stays_excluded() {
        for (settings, expected) in [
            ("[main]\nbest=1\n", "tool"),
            ("[main]\nexcludepkgs = a*, b\n  c\nbest=1\n", "a*, b c tool"),
            ("[main]\n#excludepkgs=a\n[local]\nexcludepkgs=b\n", "tool"),
        ] {
            let part = super::part(settings, ["tool"].into_iter());
            assert!(
                part.ends_with(&format!("\nexcludepkgs={expected}\n")),
                "{part}"
            );
        }
    }
}
