//! Tells a tree's layout from its files.

use super::LayoutKind;
use super::listing::{self, YAML};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::text::word;
use std::path::Path;

/// Something in a tree that points to a layout.
pub(super) struct Sign {
    pub strength: Strength,
    /// The file or folder that was found, as a message names it.
    pub find: fn(&TopLevel<'_>) -> Result<Option<String>, Diagnostic>,
}

/// The strongest sign in a tree decides. Two layouts with equally strong signs are an error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    /// A file that only one tool has, such as `hiera.yaml`.
    Certain,
    /// `imprint.yml`, together with hosts where a native site has them.
    Strong,
    /// A folder that other trees might have too, such as `nodes/`.
    Likely,
    /// A file that other trees might have too, such as `roles.yml`.
    Weak,
    /// `imprint.yml` alone, which a tree in any layout may have.
    Fallback,
}

/// The top of the tree, in which signs are looked for.
pub(super) struct TopLevel<'a> {
    pub root: &'a Path,
    folders: Vec<String>,
}

impl TopLevel<'_> {
    /// A folder that has one of `names`.
    pub(super) fn folder(&self, names: &[&str]) -> Option<String> {
        let found = self.folders.iter().find(|it| names.contains(&it.as_str()));
        found.map(|name| format!("{name}/"))
    }

    /// `STEM.yml` or `STEM.yaml`.
    pub(super) fn yaml(&self, stem: &str) -> Option<String> {
        let mut names = YAML.iter().map(|ending| format!("{stem}.{ending}"));
        names.find(|name| self.root.join(name).metadata().is_ok_and(|it| !it.is_dir()))
    }

    /// `FOLDER/name`, for the first folder that has it.
    pub(super) fn in_any_folder(&self, name: &str) -> Option<String> {
        let mut paths = self.folders.iter().map(|folder| format!("{folder}/{name}"));
        paths.find(|path| self.root.join(path).exists())
    }
}

/// The layout of the tree at `root`.
pub(crate) fn layout(root: &Path) -> Result<LayoutKind, Diagnostic> {
    let top = TopLevel {
        root,
        folders: listing::folders(root, "")?,
    };
    let mut signs: Vec<(LayoutKind, &Sign)> = Vec::new();
    for &kind in LayoutKind::ALL {
        signs.extend(kind.spec().signs.iter().map(|sign| (kind, sign)));
    }
    signs.sort_by_key(|(_, sign)| sign.strength);
    for equally_strong in signs.chunk_by(|one, other| one.1.strength == other.1.strength) {
        let mut found = Vec::new();
        for (kind, sign) in equally_strong {
            found.extend((sign.find)(&top)?.map(|path| (*kind, path)));
        }
        match &found[..] {
            [] => {}
            [(kind, _)] => return Ok(*kind),
            [(one, this), (other, that), ..] => {
                let message = format!("the layout is unclear: the tree has both {this} and {that}");
                let help = format!(
                    "write `layout: {}` or `layout: {}` in imprint.yml",
                    word(one),
                    word(other)
                );
                return Err(Diagnostic::error(message).help(help));
            }
        }
    }
    // The sign may be in a folder that cannot be entered.
    for folder in &top.folders {
        listing::is_file(root, &format!("{folder}/."))?;
    }
    Err(not_a_site(root))
}

fn not_a_site(root: &Path) -> Diagnostic {
    let specs = LayoutKind::ALL.iter().map(|kind| kind.spec());
    let lines = specs.map(|spec| format!("  {:42}{}", spec.marked_by, spec.description));
    Diagnostic::error(format!("{} is not a site", root.display()))
        .note(format!("looked for:\n{}", Vec::from_iter(lines).join("\n")))
        .help("name the site with `-C DIR`, or start one with `imprint init`")
}
