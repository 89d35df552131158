//! The fetcher's folders depend on each other one way only, so that they can have no cycle.

mod references;

use imprint_tests::{Tree, repository};

/// Each may use only those after it.
const FOLDERS: [&str; 7] = [
    "cli",
    "switch",
    "resources",
    "files",
    "remote",
    "state",
    "os",
];
const ROOT_FILES: [&str; 2] = ["lib.rs", "main.rs"];

fn position(folder: &str) -> Option<usize> {
    FOLDERS.iter().position(|known| *known == folder)
}

/// What is wrong with the file at `path` below `src`.
fn problems_of(path: &str, source: &str) -> Vec<String> {
    if ROOT_FILES.contains(&path) {
        return Vec::new();
    }
    let Some(own) = path
        .split_once('/')
        .and_then(|(folder, _)| position(folder))
    else {
        return vec![format!("{path} is not in a known folder")];
    };
    let Some(module) = path.strip_suffix(".rs") else {
        return Vec::new();
    };
    let depth = module
        .strip_suffix("/mod")
        .unwrap_or(module)
        .split('/')
        .count();
    let judge = |name: String| match position(&name) {
        Some(used) if used >= own => None,
        Some(_) => Some(format!("{path} uses {name}, which is above it")),
        // Through the crate's root, a file could reach any folder unseen.
        None => Some(format!("{path} uses crate::{name}, which is not a folder")),
    };
    let names = references::names_in_root(source, depth);
    names.into_iter().filter_map(judge).collect()
}

fn problems(src: &Tree) -> Vec<String> {
    let files = src.files();
    assert!(files.contains_key("lib.rs"), "no crate in {src:?}");
    files
        .iter()
        .flat_map(|(path, bytes)| problems_of(path, &String::from_utf8_lossy(bytes)))
        .collect()
}

#[test]
fn each_folder_of_the_fetcher_uses_only_those_below_it() {
    let problems = problems(&Tree::new(repository().join("fetcher/src")));
    assert!(
        problems.is_empty(),
        "the order is {FOLDERS:?}, but\n{}",
        problems.join("\n")
    );
}

#[test]
fn a_tree_with_a_cycle_or_an_unknown_folder_fails() {
    let scratch = tempfile::tempdir().unwrap();
    let src = Tree::new(scratch.path());
    src.write(
        "lib.rs",
        "mod files; mod state; pub use crate::files::Plan;",
    )
    .write("files/mod.rs", "use crate::state::State;")
    .write("state/mod.rs", "pub struct State;");
    assert_eq!(problems(&src), [""; 0]);

    src.write("state/mod.rs", "pub struct State(crate::files::Plan);")
        .write("helpers/mod.rs", "")
        .write("os.rs", "");
    assert_eq!(
        problems(&src),
        [
            "helpers/mod.rs is not in a known folder",
            "os.rs is not in a known folder",
            "state/mod.rs uses files, which is above it",
        ]
    );
}

#[test]
fn every_way_to_name_a_folder_above_is_seen() {
    for (path, source) in [
        ("state/a.rs", "use crate::cli;"),
        ("state/a.rs", "pub use crate::cli::Args as Other;"),
        ("state/a.rs", "fn f() { crate :: cli :: run(); }"),
        (
            "state/a.rs",
            "use crate::{os::{clock, disk}, cli::{self, Args}};",
        ),
        ("state/a.rs", "use crate::{{os}, {cli::Args}};"),
        ("state/a.rs", "use {std::fs, crate::cli};"),
        ("state/a.rs", "use super::super::cli;"),
        ("state/a.rs", "use self::super::super::{os, cli};"),
        ("state/a.rs", "use super::{b, super::cli};"),
        ("state/mod.rs", "use super::cli;"),
        ("state/a/mod.rs", "use super::super::cli;"),
        ("state/a/b.rs", "use super::super::super::cli;"),
        ("state/a.rs", "mod tests { use super::super::super::cli; }"),
        (
            "state/a.rs",
            "fn f() { println!(\"{}\", crate::cli::NAME); }",
        ),
        (
            "state/a.rs",
            "macro_rules! m { () => { $crate::cli::run() } }",
        ),
        ("state/a.rs", "struct A(pub (crate::cli::B, u8));"),
        (
            "state/a.rs",
            "#[serde(with = \"crate::cli::text\")] struct A;",
        ),
    ] {
        let expected = format!("{path} uses cli, which is above it");
        assert_eq!(problems_of(path, source), [expected], "{source}");
    }
}

#[test]
fn the_root_cannot_be_used_to_get_round_the_order() {
    for source in [
        "use crate::*;",
        "use crate as root;",
        "use crate::{self as root};",
        "use super::super as root;",
        "use crate::ExportedByLib;",
    ] {
        let problems = problems_of("state/a.rs", source);
        assert_eq!(problems.len(), 1, "{source}");
        assert!(problems[0].ends_with("is not a folder"), "{source}");
    }
}

#[test]
fn what_stays_in_its_folder_or_goes_down_passes() {
    for source in [
        "use crate::{os::cli, state::b};",
        "use super::cli;",
        "use super::super::os;",
        "mod tests { use super::*; use super::super::cli; }",
        "pub(crate) struct A(pub(super) u8, pub(in crate::state) u8);",
        "/// See [`crate::cli`].\nstruct A; // crate::cli",
        "const TEXT: &str = \"not crate::cli\";",
    ] {
        assert_eq!(problems_of("state/a.rs", source), [""; 0], "{source}");
    }
}
