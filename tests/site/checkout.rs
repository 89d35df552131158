//! A build ships the whole site and nothing else, or it stops.

use crate::inspect::{commit, git, render};
use imprint_tests::{Fleet, Run, Tree};
use std::process::Command;

/// The SHA-256 of `test`.
const OID: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
const WWW: &str = "site/common/root/srv/www";

fn pointer() -> String {
    format!("version https://git-lfs.github.com/spec/v1\noid sha256:{OID}\nsize 4\n")
}

fn fleet() -> Fleet {
    Fleet::new(&[("hosts/h.yml", ""), ("common/root/etc/motd", "hello\n")])
}

fn shipped(fleet: &Fleet) -> Vec<String> {
    render(fleet, "h").files().into_keys().collect()
}

/// Every command that compiles hosts refuses, and nothing is published.
#[track_caller]
fn assert_refused(fleet: &Fleet, message: &str, advice: &str) {
    let before = fleet.mirror.files();
    let to = fleet.mirror.as_str();
    for arguments in [
        &["check"][..],
        &["diff"],
        &["build", "--to", to],
        &["build", "--to", to, "--keep-going"],
    ] {
        fleet.imprint(arguments).fails().says(message).says(advice);
    }
    assert_eq!(fleet.mirror.files().get("head"), before.get("head"));
}

/// Runs git in `folder` of the scratch folder, with submodules from local paths allowed.
fn git_in(fleet: &Fleet, folder: &str, arguments: &[&str]) {
    let options = ["-C", folder, "-c", "protocol.file.allow=always"];
    git(fleet, &[&options, arguments].concat());
}

fn commit_in(fleet: &Fleet, folder: &str) {
    git_in(fleet, folder, &["init", "-q"]);
    git_in(fleet, folder, &["add", "-A"]);
    git_in(fleet, folder, &["commit", "-qm", "change"]);
}

/// `/srv/www` is a submodule, which has one of its own.
fn fleet_with_submodules() -> Fleet {
    let fleet = fleet();
    let origin = |name| format!("{}/{name}", fleet.scratch.as_str());
    fleet.scratch.write("theme/style.css", "red\n");
    fleet.scratch.write("app/index.html", "one\n");
    fleet.scratch.write("app/.gitignore", "*.log\n");
    commit_in(&fleet, "theme");
    commit_in(&fleet, "app");
    git_in(&fleet, "app", &["submodule", "add", &origin("theme")]);
    commit_in(&fleet, "app");
    commit(&fleet);
    git_in(&fleet, ".", &["submodule", "add", &origin("app"), WWW]);
    git_in(
        &fleet,
        ".",
        &["submodule", "update", "--init", "--recursive"],
    );
    commit(&fleet);
    fleet
}

#[test]
fn a_submodule_that_is_missing_at_any_depth_is_an_error() {
    let fleet = fleet_with_submodules();
    fleet.build();
    git_in(&fleet, WWW, &["submodule", "deinit", "theme"]);
    assert_refused(&fleet, "srv/www/theme", "git submodule update --init");
    git_in(&fleet, ".", &["submodule", "deinit", "--force", WWW]);
    assert_refused(&fleet, "not checked out", "git submodule update --init");
    fleet.scratch.remove(WWW);
    assert_refused(&fleet, "not checked out", "git rm");
}

#[test]
fn diff_sees_into_submodules_even_one_that_is_gone() {
    let fleet = fleet_with_submodules();
    fleet.scratch.write(&format!("{WWW}/debug.log"), "ignored");
    fleet.imprint(&["diff"]).ok().says("No changes");
    let theme = format!("{WWW}/theme");
    fleet.scratch.write(&format!("{theme}/style.css"), "blue\n");
    fleet.imprint(&["diff"]).ok().says("-red\n+blue");
    commit_in(&fleet, &theme);
    let run = fleet.imprint(&["diff"]).ok().says("-red\n+blue");
    run.says("not at the commit").never_says("index.html");
    git(&fleet, &["rm", "-qf", WWW]);
    let run = fleet.imprint(&["diff"]).ok();
    run.says("- file /srv/www/index.html")
        .says("- file /srv/www/theme/style.css");
    fleet.scratch.remove(".git/modules");
    fleet
        .imprint(&["diff"])
        .fails()
        .says("fetch the submodule's history");
}

#[test]
fn a_merge_conflict_is_an_error() {
    let fleet = fleet();
    commit(&fleet);
    fleet.site.write("common/root/etc/motd", "mine\n");
    git(&fleet, &["stash"]);
    fleet.site.write("common/root/etc/motd", "theirs\n");
    commit(&fleet);
    let mut pop = Command::new("git");
    Run::of(pop.args(["stash", "pop"]).current_dir(fleet.scratch.path())).fails();
    assert_refused(&fleet, "merge conflict", "git add");
    fleet.site.write("common/root/etc/motd", "both\n");
    git(&fleet, &["add", "site"]);
    fleet.build();
}

#[test]
fn a_link_that_git_wrote_as_a_file_is_an_error() {
    let fleet = fleet();
    fleet.site.symlink("common/root/etc/issue", "motd");
    commit(&fleet);
    fleet.site.remove("common/root/etc/issue");
    fleet.site.write("common/root/etc/issue", "an edit");
    fleet.imprint(&["check"]).ok();
    git(&fleet, &["config", "core.symlinks", "false"]);
    git(&fleet, &["checkout", "site"]);
    assert_refused(&fleet, "as a plain file", "core.symlinks=true");
}

#[test]
fn a_root_or_scripts_link_that_leads_nowhere_is_an_error() {
    for folder in ["hosts/h/root", "common/scripts"] {
        let fleet = fleet();
        fleet.site.symlink(folder, "../gone");
        fleet.imprint(&["check"]).fails().says(folder);
    }
}

#[test]
fn a_sparse_checkout_is_an_error_unless_it_has_the_whole_site() {
    let fleet = fleet();
    fleet.scratch.write("elsewhere/file", "");
    commit(&fleet);
    git(&fleet, &["add", "elsewhere"]);
    commit(&fleet);
    git(&fleet, &["sparse-checkout", "set", "site"]);
    fleet.build();
    fleet.imprint(&["diff"]).ok().says("No changes");
    for index in ["--sparse-index", "--no-sparse-index"] {
        git(&fleet, &["sparse-checkout", "set", index, "site/hosts"]);
        assert_refused(&fleet, "sparse checkout", "git sparse-checkout disable");
    }
}

#[test]
fn a_pointer_or_a_locked_file_is_an_error_whatever_it_stands_for() {
    let kinds = [
        ("lfs", pointer(), "git lfs pull"),
        ("git-crypt", "\0GITCRYPT\0nonce".into(), "git-crypt unlock"),
    ];
    for (filter, content, advice) in kinds {
        for path in [
            "common/root/opt/tool",
            "common/root/etc/a.j2",
            "hosts/b.yml",
        ] {
            let fleet = fleet();
            fleet
                .site
                .write(".gitattributes", format!("{path} filter={filter}\n"));
            fleet.site.write(path, &content);
            fleet.imprint(&["check"]).fails().says(advice);
            commit(&fleet);
            assert_refused(&fleet, path, advice);
        }
    }
}

#[test]
fn a_pointer_that_no_filter_is_for_is_an_ordinary_file() {
    let fleet = fleet();
    fleet.site.write("common/root/srv/example", pointer());
    commit(&fleet);
    assert_eq!(shipped(&fleet), ["etc/motd", "srv/example"]);
    fleet.build();
}

#[test]
fn an_archive_without_its_submodules_is_an_error() {
    let fleet = fleet();
    fleet
        .site
        .write(".gitmodules", "[submodule \"a\"]\n\tpath = roles/a\n");
    fleet.imprint(&["check"]).fails().says("not checked out");
    fleet.site.write("roles/a/init.yml", "");
    fleet.imprint(&["check"]).ok();
}

#[test]
fn a_repository_that_git_cannot_read_is_an_error() {
    let fleet = fleet();
    commit(&fleet);
    fleet.scratch.write(".git/index", "damaged");
    assert_refused(&fleet, "git cannot say", "git status");
}

#[test]
fn diff_takes_what_is_in_lfs_from_the_disk() {
    let fleet = fleet();
    fleet.site.write(".gitattributes", "*.bin filter=lfs\n");
    fleet.site.write("common/root/a.bin", pointer());
    commit(&fleet);
    fleet.site.write("common/root/a.bin", "test");
    fleet.imprint(&["diff"]).ok().says("No changes");
    fleet.site.write("common/root/a.bin", "other");
    fleet
        .imprint(&["diff"])
        .ok()
        .says("has not fetched the old one");
    fleet
        .scratch
        .write(&format!(".git/lfs/objects/9f/86/{OID}"), "test");
    fleet.imprint(&["diff"]).ok().says("-test").says("+other");
}

#[test]
#[ignore = "needs git-lfs and git-crypt"]
fn real_lfs_and_git_crypt_are_seen_into_and_seen_missing() {
    let fleet = fleet();
    commit(&fleet);
    git(&fleet, &["lfs", "install", "--local"]);
    git(&fleet, &["crypt", "init"]);
    let attributes = "site/**/*.bin filter=lfs\nsite/**/*.key filter=git-crypt\n";
    fleet.scratch.write(".gitattributes", attributes);
    git(&fleet, &["add", ".gitattributes"]);
    fleet.site.write("common/root/a.bin", "big\n");
    fleet.site.write("common/root/a.key", "private\n");
    commit(&fleet);
    fleet.imprint(&["diff"]).ok().says("No changes");
    fleet.site.write("common/root/a.bin", "bigger\n");
    commit(&fleet);
    let run = fleet.imprint(&["diff", "HEAD^"]).ok();
    run.says("-big\n+bigger").never_says("a.key");

    let mut clone = Command::new("git");
    clone
        .env("GIT_LFS_SKIP_SMUDGE", "1")
        .current_dir(fleet.scratch.path());
    Run::of(clone.args(["clone", "-q", ".", "clone"])).ok();
    let run = fleet.imprint(&["check", "-C", "clone/site"]).fails();
    run.says("git lfs pull").says("git-crypt unlock");
}

#[test]
fn what_git_ignores_is_shipped_only_if_a_declaration_names_it() {
    let fleet = fleet();
    let declared = "files: {/tool: {source: tool.built}, /etc/named.built: {mode: 0600}}\n\
                    dirs: {/srv/app: {source: dist}}";
    fleet
        .scratch
        .write(".gitignore", ".env\n*.built\ndist/\ncache/\n");
    fleet.site.write("common/init.yml", declared);
    fleet.site.write("common/root/etc/tracked.built", "");
    fleet.site.write("shared/etc/linked", "");
    fleet.site.symlink("hosts/h/root", "../../shared");
    commit(&fleet);
    git(&fleet, &["add", "-f", "site/common/root/etc/tracked.built"]);
    commit(&fleet);
    for path in [
        "common/tool.built",
        "common/dist/deep/app.js",
        "common/root/etc/named.built",
        "common/root/etc/.env",
        "common/root/etc/cache/deep/file",
        "common/root/new/.env",
        "common/root/new/untracked",
        "common/scripts/post.built",
        "shared/etc/other.built",
    ] {
        fleet.site.write(path, "exit 1");
    }
    let expected = [
        "etc/linked",
        "etc/motd",
        "etc/named.built",
        "etc/tracked.built",
        "new/untracked",
        "srv/app/deep/app.js",
        "tool",
    ];
    assert_eq!(shipped(&fleet), expected);
    fleet.build();
    fleet.enroll("h").switch();
    let run = fleet.imprint(&["diff"]).ok().says("+ file /new/untracked");
    run.says("file /tool may change")
        .never_says(".env")
        .never_says("had errors");

    fleet.scratch.write(".git/info/exclude", "untracked\n");
    fleet.build().says("1 changed");
}

#[test]
fn a_site_that_git_ignores_whole_is_shipped_and_a_layer_is_warned_of() {
    let fleet = fleet();
    git(&fleet, &["init", "-q"]);
    fleet.scratch.write(".gitignore", "site\n");
    assert_eq!(shipped(&fleet), ["etc/motd"]);
    fleet.scratch.write(".gitignore", "common\n");
    fleet
        .imprint(&["check"])
        .ok()
        .says("git ignores all of this layer");
}

#[test]
fn a_verbatim_folder_arrives_whole_and_any_other_without_backups() {
    let names = [
        "#a#",
        ".a.swp",
        ".keep",
        "__pycache__/a.pyc",
        "a.bak",
        "a.orig/b",
        "a~",
        "index",
    ];
    let fleet = fleet();
    let declared = "dirs: {/whole: {source: app, verbatim: true}, /tidy: {source: app}}";
    fleet.site.write("common/init.yml", declared);
    for name in names.iter().chain(&[".git/config"]) {
        fleet.site.write(&format!("common/app/{name}"), name);
    }
    std::fs::create_dir(fleet.site.join("common/app/empty")).unwrap();
    fleet.build();
    let host = fleet.enroll("h");
    host.switch();
    let listed = |folder| Vec::from_iter(Tree::new(host.root.join(folder)).files().into_keys());
    assert_eq!(listed("whole"), names);
    assert_eq!(listed("tidy"), ["index"]);
    assert!(host.root.has("whole/empty") && !host.root.has("tidy/empty"));
    fleet.site.write("common/app/a.bak", "edited");
    fleet.build();
    host.switch();
    assert_eq!(host.root.read("whole/a.bak"), "edited");
}

#[test]
fn what_a_nested_repository_ignores_is_not_shipped() {
    let fleet = fleet();
    fleet.scratch.write(&format!("{WWW}/.gitignore"), ".env\n");
    fleet.scratch.write(&format!("{WWW}/.env"), "private");
    git_in(&fleet, WWW, &["init", "-q"]);
    let without_git = shipped(&fleet);
    assert!(!without_git.iter().any(|name| name.ends_with(".env")));
    git(&fleet, &["init", "-q"]);
    assert_eq!(shipped(&fleet), without_git);
}

#[test]
fn a_fifo_in_place_of_a_file_is_an_error() {
    let native = [
        ("imprint.yml", "name: test"),
        ("hosts/h.yml", ""),
        ("common/root/a", ""),
    ];
    let reclass = [("nodes/h.yml", "classes: [a]"), ("classes/a.yml", "")];
    let hiera = [
        ("hiera.yaml", "version: 5"),
        ("data/common.yaml", "{}"),
        ("facts/h.json", "{}"),
    ];
    let sites: [(&[_], &[&str]); 3] = [
        (
            &native,
            &[
                "imprint.yml",
                "hosts/h.yml",
                "common/init.yml",
                "common/root/a",
                "common/.gitignore",
            ],
        ),
        (&reclass, &["nodes/other.yml", "classes/a.yml"]),
        (&hiera, &["hiera.yaml", "data/common.yaml", "facts/h.json"]),
    ];
    for (files, fifos) in sites {
        for &fifo in fifos {
            let fleet = Fleet::bare();
            for (path, text) in files {
                fleet.site.write(path, text);
            }
            git(&fleet, &["init", "-q"]);
            fleet.site.write(fifo, "").remove(fifo);
            Run::of(Command::new("mkfifo").arg(fleet.site.join(fifo))).ok();
            fleet
                .imprint(&["check"])
                .fails()
                .says("not a regular file")
                .says(fifo);
        }
    }
}
