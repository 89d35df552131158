//! The layers that gave each part of a file.

use imprint_data::text::{escaped, word};
use std::sync::Arc;

use imprint_format::HostPath;
use imprint_format::entry::EntryKind;
use serde::Serialize;

use super::{BOLD, Row, print_rows};
use imprint_compile::assemble::Assembler;

use imprint_compile::render::SecretMode;
use imprint_compile::render::draft::Effect;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_site::Site;
use imprint_site::classify::Classified;

#[derive(Serialize)]
pub struct Explained {
    path: HostPath,
    #[serde(skip)]
    summary: String,
    mode: Option<String>,
    owner: Option<Arc<str>>,
    group: Option<Arc<str>>,
    layers: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    layer: Arc<str>,
    effect: Effect,
    /// The file of the site that has the bytes.
    source: Option<Arc<str>>,
    /// `FILE:LINE` of the declaration, unless it is a file of `root/`.
    declared: Option<String>,
    used: bool,
}

/// `scope` is a position among the host's scopes.
pub fn explain(
    site: &Arc<Site>,
    host: &Arc<Classified>,
    scope: usize,
    path: &str,
) -> Result<Explained, Diagnostics> {
    let drafts = Assembler::new(site, SecretMode::Placeholders).drafts(host, scope)?;
    let path = path.strip_suffix('/').unwrap_or(path);
    let Some(draft) = drafts
        .values()
        .find(|draft| draft.entry.path.as_str() == path)
    else {
        let paths = drafts.keys().map(HostPath::as_str);
        let problem = Diagnostic::error(format!("no layer gives {path}"));
        return Err(match paths.clone().find(|it| {
            it.strip_prefix(path)
                .is_some_and(|rest| rest.starts_with('/'))
        }) {
            Some(inside) => problem.help(format!("name a file in it, such as {inside}")),
            None => problem.suggest(path, paths),
        }
        .into());
    };
    let entry = draft.entry.clone();
    let summary = match &entry.kind {
        EntryKind::File => "a file".to_owned(),
        EntryKind::Append => "the host's own file, with text appended".to_owned(),
        EntryKind::Symlink(target) => format!("a symlink to {target}"),
        EntryKind::Directory => "a folder".to_owned(),
        EntryKind::AtomicDirectory => "an atomic folder".to_owned(),
        EntryKind::Absent => "removed".to_owned(),
    };
    let layers = draft.history.iter().map(|it| Part {
        layer: it.layer.name.clone(),
        effect: it.effect,
        source: it.file.as_ref().map(|file| file.name.clone()),
        declared: it.span.as_ref().map(|_| it.place()),
        used: !it.replaced,
    });
    let mode = entry.mode.map(|mode| format!("{mode:04o}"));
    Ok(Explained {
        path: entry.path,
        summary,
        mode,
        owner: entry.owner,
        group: entry.group,
        layers: layers.collect(),
    })
}

impl Explained {
    pub fn print(&self) {
        let stated = [
            ("mode", self.mode.as_deref()),
            ("owner", self.owner.as_deref()),
            ("group", self.group.as_deref()),
        ];
        let stated: String = stated
            .iter()
            .filter_map(|(name, value)| Some(format!(", {name} {}", (*value)?)))
            .collect();
        anstream::println!(
            "{BOLD}{}{BOLD:#} is {}{stated}",
            self.path,
            escaped(&self.summary)
        );
        let row = |part: &Part| {
            let effect = word(part.effect);
            let mut places = part
                .source
                .as_deref()
                .into_iter()
                .chain(part.declared.as_deref())
                .map(str::to_owned);
            let columns = [
                places.next(),
                places.next().map(|place| format!("declared at {place}")),
            ];
            let outcome = if part.used {
                effect
            } else {
                format!("{effect}, overridden")
            };
            Row {
                counts: part.used,
                outcome,
                columns: columns.map(Option::unwrap_or_default),
            }
        };
        print_rows(&self.layers.iter().map(row).collect::<Vec<_>>());
    }
}
