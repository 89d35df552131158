//! `check` and `diff` on a site that somebody else wrote: no command runs, and no escape sequence
//! is printed.

use crate::inspect::{commit, git};
use imprint_tests::{Fleet, Run};

fn fleet() -> Fleet {
    Fleet::new(&[("hosts/h.yml", ""), ("common/root/etc/motd", "one\n")])
}

/// A command that leaves a mark.
fn touch(fleet: &Fleet) -> String {
    format!("touch {}/ran", fleet.scratch.as_str())
}

#[track_caller]
fn assert_nothing_runs(fleet: &Fleet) {
    fleet.site.write("common/root/etc/motd", "two\n");
    fleet.imprint(&["check"]).ok();
    fleet.imprint(&["diff"]).ok().says("-one\n+two");
    assert!(!fleet.scratch.has("ran"));
}

#[test]
fn files_that_look_like_a_repository_are_not_taken_for_one() {
    let fleet = fleet();
    let config = format!(
        "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\nfsmonitor = \"{}; false\"\n",
        touch(&fleet)
    );
    fleet
        .site
        .write("HEAD", "ref: refs/heads/main\n")
        .write("objects/info/alternates", "../../.git/objects\n")
        .write("refs/heads/.keep", "")
        .write("config", config);
    commit(&fleet);
    assert_nothing_runs(&fleet);
    fleet.build();
    fleet.scratch.remove(".git");
    fleet.imprint(&["check"]).ok();
    fleet.imprint(&["diff"]).fails().says("not in git");
    assert!(!fleet.scratch.has("ran"));
}

#[test]
fn no_hook_monitor_or_filter_of_the_users_is_set_off() {
    let fleet = fleet();
    fleet
        .site
        .script("hooks/post-index-change", &touch(&fleet))
        .write(".gitattributes", "motd filter=one\n*.yml filter=lfs\n");
    commit(&fleet);
    let script = format!("{}/hooks/post-index-change", fleet.site.as_str());
    for (key, value) in [
        ("core.hooksPath", &*format!("{}/hooks", fleet.site.as_str())),
        ("core.fsmonitor", &script),
        ("filter.one.smudge", &script),
        ("filter.one.clean", &script),
        ("filter.lfs.process", &script),
        ("filter.lfs.required", "true"),
    ] {
        git(&fleet, &["config", key, value]);
    }
    assert_nothing_runs(&fleet);
}

#[test]
fn settings_and_keys_that_lead_out_of_the_site_are_not_read() {
    for name in ["imprint.yml", "imprint.yaml", "keys.yml"] {
        for target in ["../outside", ".git/config"] {
            let fleet = fleet();
            fleet.build();
            fleet.site.remove(&name.replace("yaml", "yml"));
            fleet.site.symlink(name, target);
            git(&fleet, &["init", "-q", "site"]);
            fleet.site.write(target, "# canary\n[canary]\n");
            let mirror = ["diff", "--mirror", fleet.mirror.as_str()];
            fleet
                .imprint(&mirror)
                .fails()
                .says("leads out of the site")
                .never_says("canary");
            fleet.imprint(&["check"]).never_says("canary");
        }
    }
}

#[test]
fn a_link_in_the_old_revision_is_not_followed_out_either() {
    let fleet = fleet();
    fleet.scratch.write("outside/imprint.yml", "name: test\n");
    fleet.scratch.write("outside/hosts/canary.yml", "");
    std::fs::rename(fleet.site.path(), fleet.scratch.join("real")).unwrap();
    fleet
        .scratch
        .symlink("site", &format!("{}/outside", fleet.scratch.as_str()));
    commit(&fleet);
    fleet.scratch.remove("site");
    std::fs::rename(fleet.scratch.join("real"), fleet.site.path()).unwrap();
    fleet
        .imprint(&["diff"])
        .ok()
        .says("new host")
        .never_says("canary");
}

#[test]
fn no_escape_sequence_of_the_site_is_printed() {
    const RAW: &str = "\x1b]0;title\x07\x1b[8m\u{9b}2J\r\u{202e}";
    const QUOTED: &str = r"\e]0;title\a\e[8m\x9b2J\r\u202e";
    let host = |text: String| ("hosts/h.yml".to_owned(), text);
    let cases = [
        (format!("hosts/{RAW}"), String::new()),
        (format!("hosts/{RAW}.yml"), "roles: none".into()),
        (format!("roles/{RAW}/init.yml"), "unknown: 1".into()),
        (format!("common/root/{RAW}"), RAW.into()),
        (
            format!("common/root/{RAW}.j2"),
            format!("{RAW} {{{{ missing }}}} {RAW}"),
        ),
        (
            "common/root/a.j2".into(),
            format!("{{% include '{RAW}' %}}"),
        ),
        (format!("common/scripts/post.{RAW}"), RAW.into()),
        ("imprint.yml".into(), format!("name: test\n\"{QUOTED}\": 1")),
        ("roles/a.yml".into(), format!("description: \"{QUOTED}\"")),
        host(format!("roles: [\"{QUOTED}\"]")),
        host(format!("files: {{/a: {{source: \"{QUOTED}\"}}}}")),
        host(format!("files: {{/a: {{link: \"{QUOTED}\"}}}}")),
        host(format!("steps: {{a: {{run: \"{QUOTED}\"}}}}")),
        host(format!("parameters: {{\"{QUOTED}\": \"${{{QUOTED}}}\"}}")),
    ];
    for (path, text) in cases {
        let fleet = fleet();
        commit(&fleet);
        fleet.site.write(&path, text);
        let mut shown = String::new();
        for arguments in [
            &["check"][..],
            &["check", "--json"],
            &["diff"],
            &["diff", "--json"],
            &["diff", "--markdown"],
            &["hosts", "--long"],
            &["roles"],
            &["explain", "h", "/a"],
        ] {
            // With colours on, nothing is stripped on the way out, just as on a terminal.
            shown += &Run::of(fleet.command(arguments).env("CLICOLOR_FORCE", "1")).output();
        }
        assert!(shown.contains("title"), "{path:?}: {shown:?}");
        for sequence in ["\x1b]", "\x07", "\x1b[8m", "\u{9b}", "\r", "\u{202e}"] {
            assert!(
                !shown.contains(sequence),
                "{sequence:?} for {path:?}: {shown:?}"
            );
        }
    }
}
