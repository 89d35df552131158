//! `imprint.lock`: what it holds, and reading and writing it.

use super::{Origin, index};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::{self, Spanned};
use imprint_format::catalogue::ArchiveKind;
use imprint_site::layer::within_site;
use jiff::Timestamp;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

/// The lock's name, at the top of the site.
pub const FILE_NAME: &str = "imprint.lock";
const FORMAT: u32 = 1;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Lock {
    /// When all versions were last brought up to date, to the effect of changing some.
    pub updated: Timestamp,
    /// By OS and architecture.
    pub systems: BTreeMap<String, System>,
}

/// All that is locked for one OS on one architecture.
#[derive(Clone, Default, PartialEq)]
pub(super) struct System {
    /// By an id, which is the repository's name unless hosts differ in what they mean by that.
    pub repositories: BTreeMap<String, Origin>,
    /// The sets of repositories that hosts have.
    pub combinations: BTreeSet<BTreeSet<String>>,
    /// What every host is taken to have installed.
    pub base: BTreeSet<String>,
    /// From a declared name that is no package's own to the packages that provide it.
    pub provided: BTreeMap<String, BTreeSet<String>>,
    /// Sorted by [`Locked::id`].
    pub packages: Vec<Arc<Locked>>,
}

/// One version of one package.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Locked {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub version: String,
    #[serde(skip)]
    pub architecture: String,
    pub sha256: String,
    pub size: u64,
    /// The name and version of what it was built from.
    pub source: String,
    /// Its path in each repository that has it.
    pub from: BTreeMap<String, String>,
    /// What the package manager chose for its dependencies.
    pub brings: BTreeSet<String>,
    /// The stated versions that call for this one.
    pub pinned_by: BTreeSet<String>,
    /// A host that states none of those does not get it.
    pub only_pinned: bool,
    /// It is here only to move with others of its source, so its dependencies are not.
    pub companion: bool,
    /// The fields of the repository's index that a host's package manager needs.
    pub index: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct WrittenLock {
    format: Spanned<u32>,
    updated: Spanned<String>,
    #[serde(default)]
    systems: BTreeMap<String, Spanned<WrittenSystem>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenSystem {
    repositories: BTreeMap<String, Spanned<Origin>>,
    combinations: BTreeSet<BTreeSet<String>>,
    base: BTreeSet<String>,
    provided: BTreeMap<String, BTreeSet<String>>,
    packages: BTreeMap<String, Spanned<Locked>>,
}

impl Locked {
    pub(crate) fn id(&self) -> (&str, &str, &str) {
        (&self.name, &self.version, &self.architecture)
    }

    pub(super) fn field(&self, name: &str) -> &str {
        self.index.get(name).map_or("", String::as_str)
    }

    pub(super) fn source_name(&self) -> &str {
        self.source.split(' ').next().unwrap_or_default()
    }

    /// Fails if a value could be more than text in an index, a path or a command line.
    pub(super) fn check(&self, kind: ArchiveKind) -> Result<(), &'static str> {
        let is_word = |text: &str, also_allowed: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || also_allowed.contains(c);
            text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed)
        };
        let is_inside = |path: &String| {
            !path.contains(char::is_control) && path.split('/').all(|it| !matches!(it, "" | ".."))
        };
        let is_field = |(name, value): (&String, &String)| {
            index::fields(kind).contains(&&**name) && !value.contains(char::is_control)
        };
        let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let checks = [
            (is_word(&self.name, "+-._"), "name"),
            (is_word(&self.version, "+-._:~^"), "version"),
            (is_word(&self.architecture, "-_"), "architecture"),
            (is_word(&self.source, "+-._:~^ "), "source"),
            (
                self.sha256.len() == 64 && self.sha256.bytes().all(is_hex),
                "sha256",
            ),
            (self.size > 0, "size"),
            (
                !self.from.is_empty() && self.from.values().all(is_inside),
                "path",
            ),
            (self.index.iter().all(is_field), "index"),
        ];
        let failed = checks.into_iter().find(|(holds, _)| !holds);
        failed.map_or(Ok(()), |(_, what)| Err(what))
    }
}

impl Lock {
    /// `None` if the site has no lock.
    pub(super) fn read(root: &Path) -> Result<Option<Self>, Diagnostics> {
        if root.join(FILE_NAME).symlink_metadata().is_err() {
            return Ok(None);
        }
        within_site(root, FILE_NAME)?;
        let written: WrittenLock = typed::read(root, FILE_NAME)?;
        if written.format.value != FORMAT {
            let problem = Diagnostic::error("a newer imprint wrote this lock");
            return Err(problem.at(&written.format.span).into());
        }
        let updated = written.updated.parse();
        let updated =
            updated.map_err(|_| Diagnostic::error("not a time").at(&written.updated.span))?;
        let systems = written.systems.into_iter();
        let systems = systems.map(|(name, system)| Ok((name, System::checked(system)?)));
        Ok(Some(Self {
            updated,
            systems: systems.collect::<Result<_, Diagnostic>>()?,
        }))
    }

    /// YAML in which each list has one line, so that a package takes few of them.
    pub(super) fn to_text(&self) -> String {
        let mut lines = vec![
            "# Written by `imprint lock`. Commit it, and do not edit it.".to_owned(),
            format!("format: {FORMAT}"),
            format!("updated: {}", self.updated),
            "systems:".to_owned(),
        ];
        for (name, system) in &self.systems {
            lines.push(format!("  {}:", scalar(name)));
            lines.extend(system.lines().iter().map(|line| format!("    {line}")));
        }
        lines.join("\n") + "\n"
    }
}

impl System {
    fn checked(written: Spanned<WrittenSystem>) -> Result<Self, Diagnostic> {
        let Spanned { value, span } = written;
        let mut system = Self {
            combinations: value.combinations,
            base: value.base,
            provided: value.provided,
            ..Self::default()
        };
        for (id, origin) in value.repositories {
            Origin::check_url(&origin.url)
                .map_err(|why| Diagnostic::error(why).at(&origin.span))?;
            system.repositories.insert(id, origin.value);
        }
        let kind = system.repositories.values().next().map(Origin::kind);
        let kind = kind.filter(|kind| system.repositories.values().all(|it| it.kind() == *kind));
        let kind = kind.ok_or_else(|| {
            Diagnostic::error("a system needs repositories, all of one kind").at(&span)
        })?;
        for (id, Spanned { mut value, span }) in value.packages {
            let mut words = id.splitn(3, ' ').map(str::to_owned);
            value.name = words.next().unwrap_or_default();
            value.version = words.next().unwrap_or_default();
            value.architecture = words.next().unwrap_or_default();
            let is_known = |id| system.repositories.contains_key(id);
            let checked = match value.from.keys().all(is_known) {
                true => value.check(kind),
                false => Err("repository"),
            };
            checked.map_err(|what| {
                Diagnostic::error(format!("the {what} of {id:?} is not valid"))
                    .at(&span)
                    .help("take the lock from git again, and run `imprint lock`")
            })?;
            system.packages.push(value.into());
        }
        system
            .packages
            .sort_by(|one, other| one.id().cmp(&other.id()));
        Ok(system)
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = vec!["repositories:".to_owned()];
        for (id, origin) in &self.repositories {
            let mut fields = format!("url: {}", scalar(&origin.url));
            for (name, words) in [
                ("suites", &origin.suites),
                ("components", &origin.components),
            ] {
                if !words.is_empty() {
                    fields += &format!(", {name}: {}", list(words));
                }
            }
            lines.push(format!("  {}: {{{fields}}}", scalar(id)));
        }
        lines.push("combinations:".to_owned());
        lines.extend(
            self.combinations
                .iter()
                .map(|it| format!("  - {}", list(it))),
        );
        lines.push(format!("base: {}", list(&self.base)));
        lines.extend((!self.provided.is_empty()).then(|| "provided:".to_owned()));
        for (name, providers) in &self.provided {
            lines.push(format!("  {}: {}", scalar(name), list(providers)));
        }
        lines.push("packages:".to_owned());
        for package in &self.packages {
            let (name, version, architecture) = package.id();
            lines.push(format!("  {name} {version} {architecture}:"));
            let fields = [
                ("sha256", scalar(&package.sha256)),
                ("size", package.size.to_string()),
                ("source", scalar(&package.source)),
                ("from", map(&package.from)),
                ("brings", list(&package.brings)),
                ("pinned_by", list(&package.pinned_by)),
                ("only_pinned", package.only_pinned.to_string()),
                ("companion", package.companion.to_string()),
                ("index", map(&package.index)),
            ];
            let stated = fields
                .iter()
                .filter(|it| !matches!(&*it.1, "[]" | "{}" | "false"));
            lines.extend(stated.map(|(field, value)| format!("    {field}: {value}")));
        }
        lines
    }
}

/// Quoted unless YAML is sure to read it as this text.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !text.ends_with(' ')
        && !text.eq_ignore_ascii_case("null")
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-._/~= ".contains(c));
    match is_plain {
        true => text.to_owned(),
        false => serde_json::Value::from(text).to_string(),
    }
}

fn list<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    let items: Vec<String> = items.into_iter().map(|it| scalar(it)).collect();
    format!("[{}]", items.join(", "))
}

fn map(fields: &BTreeMap<String, String>) -> String {
    let field = |(name, value): (&String, &String)| format!("{}: {}", scalar(name), scalar(value));
    format!(
        "{{{}}}",
        Vec::from_iter(fields.iter().map(field)).join(", ")
    )
}
