//! Tells a tree's layout from its files.

use imprint_data::text::word;
use std::path::Path;

use super::listing::{self, YAML};
use crate::settings::{LayoutKind, Settings};
use imprint_data::diagnostic::Diagnostic;

const LOOKED_FOR: &str = "looked for:
  imprint.yml                               a native site
  reclass-config.yml, or nodes/             a reclass inventory
  hiera.yaml                                a Hiera 5 hierarchy
  ENVIRONMENT/hosts/                        a Terraform-style hierarchy
  OS/, DOMAIN/, ROLES/ or HOSTS/            a FLACM tree
  ENVIRONMENT/Roles.conf                    a Tuttle tree";

/// A file that only one tool has decides. Folders that any tree might have count only without one.
pub(crate) fn layout(root: &Path, settings: &Settings) -> Result<LayoutKind, Diagnostic> {
    let folders = listing::folders(root, "")?;
    let folder = |names: &[&str]| {
        folders
            .iter()
            .find(|it| names.contains(&it.as_str()))
            .map(|it| format!("{it}/"))
    };
    let yaml = |stem: &str| {
        YAML.iter()
            .map(|ending| format!("{stem}.{ending}"))
            .find(|it| root.join(it).is_file())
    };
    let within = |name: &str| {
        folders
            .iter()
            .map(|it| format!("{it}/{name}"))
            .find(|it| root.join(it).exists())
    };
    let hiera = yaml("hiera");
    let nodes_and_classes =
        folder(&["nodes"]).filter(|_| hiera.is_none() && folder(&["classes"]).is_some());
    let telling = [
        (
            LayoutKind::Reclass,
            yaml("reclass-config").or(nodes_and_classes),
        ),
        (LayoutKind::Hiera, hiera),
        (
            LayoutKind::Flacm,
            folder(&["OS", "DOMAIN", "ROLES", "HOSTS"]),
        ),
        (LayoutKind::Tuttle, within("Roles.conf")),
    ];
    if let Some(kind) = only(telling)? {
        return Ok(kind);
    }
    let is_native =
        settings.found && (root.join("hosts").is_dir() || has_native_environment(root)?);
    let host_folder =
        within("hosts").filter(|path| root.join(path).is_dir() && !path.starts_with("nodes/"));
    let likely = [
        (LayoutKind::Reclass, folder(&["nodes"])),
        (LayoutKind::Terraform, host_folder),
    ];
    match only(likely.into_iter().filter(|_| !is_native))? {
        Some(kind) => Ok(kind),
        None if yaml("roles").is_some() && !is_native => Ok(LayoutKind::Flacm),
        None if settings.found => Ok(LayoutKind::Native),
        None => Err(
            Diagnostic::error(format!("{} is not a site", root.display()))
                .note(LOOKED_FOR)
                .help("name the site with `-C DIR`, or start one with `imprint init`"),
        ),
    }
}

fn has_native_environment(root: &Path) -> Result<bool, Diagnostic> {
    let environments = listing::folders(root, "environments")?;
    Ok(environments
        .iter()
        .any(|name| root.join("environments").join(name).join("hosts").is_dir()))
}

fn only(
    signs: impl IntoIterator<Item = (LayoutKind, Option<String>)>,
) -> Result<Option<LayoutKind>, Diagnostic> {
    let mut found = signs
        .into_iter()
        .filter_map(|(kind, sign)| Some((kind, sign?)));
    match (found.next(), found.next()) {
        (Some((one, this)), Some((other, that))) => {
            let [one, other] = [one, other].map(word);
            Err(Diagnostic::error(format!(
                "the layout is unclear: the tree has both {this} and {that}"
            ))
            .help(format!(
                "write `layout: {one}` or `layout: {other}` in imprint.yml"
            )))
        }
        (first, _) => Ok(first.map(|(kind, _)| kind)),
    }
}
