//! A fleet's changes for people: in a terminal, or as a comment on a pull request.

use super::{Action, Change, FleetDiff, Kind};
use anstyle::{AnsiColor, Style};
use imprint_data::text::{count, escaped, word};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const HOSTS_NAMED: usize = 8;
/// A file that changes differently on each host is shown for so many.
const VARIANTS_SHOWN: usize = 5;
/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;

/// The changes that the same hosts have.
struct Section<'a> {
    hosts: &'a BTreeSet<Arc<str>>,
    changes: Vec<&'a Change>,
}

fn sections(diff: &FleetDiff) -> (Vec<Section<'_>>, Vec<String>) {
    let mut by_hosts: BTreeMap<&BTreeSet<Arc<str>>, Vec<&Change>> = BTreeMap::new();
    let mut notes = Vec::new();
    for variants in diff.changes.chunk_by(|one, other| {
        (one.change.kind, &one.change.name) == (other.change.kind, &other.change.name)
    }) {
        let mut variants: Vec<_> = variants.iter().collect();
        variants.sort_by_key(|it| (std::cmp::Reverse(it.hosts.len()), it.hosts.first()));
        let hidden = variants.split_off(variants.len().min(VARIANTS_SHOWN));
        variants
            .iter()
            .for_each(|it| by_hosts.entry(&it.hosts).or_default().push(&it.change));
        if let Some(first) = hidden.first() {
            let hosts = count(hidden.iter().map(|it| it.hosts.len()).sum(), "more host");
            notes.push(format!(
                "{} changes in other ways on {hosts}; see one with --host NAME",
                escaped(&first.change.name)
            ));
        }
    }
    let mut sections: Vec<_> = by_hosts
        .into_iter()
        .map(|(hosts, changes)| Section { hosts, changes })
        .collect();
    sections.sort_by_key(|section| std::cmp::Reverse(section.hosts.len()));
    (sections, notes)
}

impl Section<'_> {
    fn title(&self) -> String {
        let named: Vec<&str> = self
            .hosts
            .iter()
            .take(HOSTS_NAMED)
            .map(|host| &**host)
            .collect();
        let rest = self.hosts.len() - named.len();
        let more = if rest > 0 {
            format!(" and {rest} more")
        } else {
            String::new()
        };
        escaped(&format!(
            "{}: {}{more}",
            count(self.hosts.len(), "host"),
            named.join(", ")
        ))
    }

    /// Each starts as a line of a unified diff would, which is what gives it its colour.
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for change in &self.changes {
            let sign = match change.action {
                Action::Added => "+",
                Action::Removed => "-",
                Action::Changed => "!",
            };
            let name = &change.name;
            lines.push(match (change.kind, change.action) {
                (Kind::Run, _) if !change.certain => format!("> may run: {name}"),
                (Kind::Host, _) if !change.certain => "? host may change".into(),
                (kind, _) if !change.certain => format!("? {} {name} may change", word(kind)),
                (Kind::Run, _) => format!("> will run: {name}"),
                (Kind::Host, Action::Added) => "+ new host".into(),
                (Kind::Host, Action::Removed) => "- host removed from the site".into(),
                (Kind::Host, _) => "! host".into(),
                (Kind::Wipe, Action::Added) => format!("- WIPE {name} and all below it"),
                (kind, _) => format!("{sign} {} {name}", word(kind)),
            });
            lines.extend(
                change
                    .details
                    .iter()
                    .flat_map(|detail| detail.lines())
                    .map(|line| format!("    {line}")),
            );
            if let Some(diff) = &change.diff {
                let old = if change.action == Action::Added {
                    "/dev/null"
                } else {
                    name
                };
                lines.extend([format!("--- {old}"), format!("+++ {name}")]);
                lines.extend(diff.split_terminator('\n').map(str::to_owned));
            }
        }
        lines.iter().map(|line| escaped(line)).collect()
    }
}

fn summary(diff: &FleetDiff) -> String {
    let all = count(diff.hosts_compared, "host");
    let uncertain = diff.hosts_uncertain.len();
    match (diff.hosts_changed.len() - uncertain, uncertain) {
        (0, 0) => format!("No changes on {all}"),
        (certain, 0) => format!("{certain} of {all} would change"),
        (0, _) => format!("{uncertain} of {all} may change"),
        (certain, _) => format!("{certain} of {all} would change, and {uncertain} more may change"),
    }
}

/// The diff as text with colours, to print through `anstream`.
pub fn text(diff: &FleetDiff) -> String {
    let (sections, notes) = sections(diff);
    let bold = Style::new().bold();
    let mut text = String::new();
    for section in sections {
        text += &format!("{bold}== {}{bold:#}\n", section.title());
        for line in section.lines() {
            let style = match line.chars().next() {
                Some('+') => AnsiColor::Green.on_default(),
                Some('-') => AnsiColor::Red.on_default(),
                Some('!' | '?') => AnsiColor::Yellow.on_default(),
                Some('@' | '>') => AnsiColor::Cyan.on_default(),
                _ => Style::new(),
            };
            text += &format!("{style}{line}{style:#}\n");
        }
        text.push('\n');
    }
    notes
        .iter()
        .chain([&summary(diff)])
        .fold(text, |text, line| text + line + "\n")
}

/// The diff as Markdown. Everything from the site is inside a code fence that it cannot close.
pub fn markdown(diff: &FleetDiff) -> String {
    let (sections, notes) = sections(diff);
    let mut text = format!("### {}\n", summary(diff));
    let blocks = sections
        .iter()
        .map(|it| [vec![format!("# {}", it.title())], it.lines()].concat());
    for lines in blocks.chain((!notes.is_empty()).then_some(notes)) {
        let longest_run = lines
            .iter()
            .flat_map(|line| line.split(|c| c != '`'))
            .map(str::len)
            .max()
            .unwrap_or(0);
        let fence = "`".repeat((longest_run + 1).max(3));
        let mut room = MAX_MARKDOWN_BYTES.saturating_sub(text.len() + 2 * fence.len());
        let fits = |line: &&String| {
            room.checked_sub(line.len() + 1)
                .map(|left| room = left)
                .is_some()
        };
        let shown: Vec<&str> = lines.iter().take_while(fits).map(String::as_str).collect();
        if !shown.is_empty() {
            text += &format!("\n{fence}diff\n{}\n{fence}\n", shown.join("\n"));
        }
        if shown.len() < lines.len() {
            return text
                + "\nThe rest is too long for a comment. Run `imprint diff` to see it all.\n";
        }
    }
    text
}
