//! Values in crontabs, and files that cron or sudo would ignore.

use crate::inspect::{refused, render, site};
use imprint_tests::Fleet;

const PARAMETERS: &str =
    r#"parameters: {percent: 5%, share: '\\a\b', escaped: '\%', lines: "a\nb"}"#;

fn with_crontab(template: &str) -> Fleet {
    site(&[
        (
            "hosts/h/init.yml",
            &format!("{PARAMETERS}\ncrontabs: [job]"),
        ),
        ("hosts/h/cron.job", template),
        ("hosts/h/piece", "{{ percent }}"),
    ])
}

#[test]
fn a_value_is_escaped_once_and_only_in_a_job() {
    let lines = [
        ("A={{ percent }}{{ share }}{{ escaped }}", r"A=5%\\a\b\%"),
        ("# {{ percent }}", "# 5%"),
        (
            "@daily root a {{ percent }} % \\%",
            r"@daily root a 5\% % \%",
        ),
        ("* '{{ share }}'", r"* '\''\a\b'"),
        (
            "* {{ share | cron_quote }} {{ escaped | safe }}",
            r"* '\''\a\b' \%",
        ),
        ("* {{ percent ~ (percent | cron_quote) }}", r"* 5\%5\%''"),
        (
            "* {{ [percent, 1] | map('cron_quote') | join(' ') }}",
            r"* 5\%'' 1",
        ),
        (
            "* {{ percent | tojson }} {% include 'piece' %}",
            r#"* "5\%" 5\%"#,
        ),
        (
            "{% macro m() %}* {{ percent }}\n* \\%{% endmacro %}{{ m() | trim }}",
            "* 5\\%\n* \\%",
        ),
        ("{{ lines | safe }}", "a\nb"),
    ];
    let fleet = with_crontab(&lines.map(|it| it.0).join("\n"));
    assert_eq!(
        render(&fleet, "h").read("etc/cron.d/imprint-job"),
        lines.map(|it| it.1).join("\n") + "\n"
    );
}

#[test]
fn the_path_decides_whether_a_template_is_a_crontab() {
    let files = "files: {/etc/crontab: {source: t.j2}, /etc/cron.d/a: {source: t.j2}, /etc/other: {source: t.j2}}";
    let fleet = site(&[
        ("common/init.yml", &format!("{PARAMETERS}\n{files}")),
        ("common/t.j2", "* {{ percent }}\n"),
        ("hosts/h.yml", ""),
    ]);
    let files = render(&fleet, "h");
    assert_eq!(files.read("etc/crontab"), "* 5\\%\n");
    assert_eq!(files.read("etc/cron.d/a"), "* 5\\%\n");
    assert_eq!(files.read("etc/other"), "* 5%\n");
}

#[test]
fn a_reference_in_content_stays_text_unless_it_has_its_own_line() {
    let with_content = |content: &str| {
        let files = format!("files: {{/etc/cron.d/a: {{content: \"{content}\"}}}}");
        site(&[("hosts/h.yml", &format!("{PARAMETERS}\n{files}"))])
    };
    let fleet = with_content(r"A=${percent}\n* ${percent} %\n${lines}\n");
    assert_eq!(
        render(&fleet, "h").read("etc/cron.d/a"),
        "A=5%\n* 5\\% %\na\nb\n"
    );
    for (content, why) in [
        (r"* ${lines}\n", "line break"),
        (r"* ${share}\n", "backslash"),
    ] {
        let run = with_content(content).imprint(&["check"]);
        run.fails().says("hosts/h.yml:2").says(why);
    }
}

#[test]
fn a_crontab_from_windows_and_an_open_sudoers_folder_are_errors() {
    for text in ["* job\r\n", "\u{feff}* job\n"] {
        refused(&[("hosts/h/root/etc/cron.d/a", text)]).says("cron would misread");
    }
    for (fields, cause) in [("mode: 0777", "mode"), ("owner: ada", "owner")] {
        let host = format!("dirs: {{/etc/sudoers.d: {{{fields}}}}}");
        refused(&[("hosts/h.yml", &host)])
            .says(&format!("ignore /etc/sudoers.d because of its {cause}"));
    }
    let sound = site(&[("hosts/h.yml", "dirs: {/etc/sudoers.d: {mode: 0750}}")]);
    sound.imprint(&["check"]).ok();
}

#[test]
fn a_value_that_cannot_stay_text_is_an_error() {
    for (template, why) in [
        ("* {{ lines }}", "line break"),
        ("# {{ lines }}", "line break"),
        ("* {{ lines | quote }}", "line break"),
        ("* {{ lines | cron_quote }}", "line break"),
        ("* {{ share }}", "backslash"),
        ("* \"'{{ share }}'\"", "backslash"),
        ("* '{{ escaped }}'", "backslash"),
    ] {
        with_crontab(template)
            .imprint(&["check"])
            .fails()
            .says("hosts/h/cron.job")
            .says(why)
            .says("| safe");
    }
}

#[test]
fn a_file_that_cron_or_sudo_would_ignore_is_an_error() {
    let line = r#"content: "* job\n""#;
    let cases = [
        ("/etc/cron.d/a", "LINE, mode: 0600, owner: '0:adm'", None),
        ("/etc/cron.d/a", "LINE, mode: 0664", Some("mode")),
        ("/etc/crontab", "LINE, mode: 0646", Some("mode")),
        ("/etc/cron.d/a", "LINE, owner: 'www:root'", Some("owner")),
        ("/etc/cron.d/a", "content: '* job'", Some("last line")),
        ("/etc/cron.d/a", "source: unended", Some("last line")),
        ("/etc/crontab", "source: unended.j2", Some("last line")),
        ("/etc/crontab", "content: '* job', append: true", None),
        ("/etc/cron.d/a", "content: '# off'", None),
        ("/etc/cron.d/.a", "content: '* job', mode: 0666", None),
        ("/etc/cron.daily/a", "LINE", Some("mode")),
        ("/etc/cron.yearly/a", "LINE", Some("mode")),
        ("/etc/cron.daily/a", "LINE, mode: 0755, owner: www", None),
        (
            "/etc/cron.daily/a",
            "content: '', append: true, mode: 0644",
            None,
        ),
        (
            "/var/spool/cron/crontabs/ada",
            "LINE, owner: ada, mode: 0600",
            None,
        ),
        (
            "/var/spool/cron/crontabs/ada",
            "LINE, owner: ada",
            Some("mode"),
        ),
        (
            "/var/spool/cron/ada",
            "LINE, owner: bob, mode: 0600",
            Some("owner"),
        ),
        ("/etc/sudoers.d/a", "LINE, mode: 0660", None),
        (
            "/etc/sudoers.d/a",
            "LINE, mode: 0660, group: adm",
            Some("mode"),
        ),
        ("/etc/sudoers", "LINE, mode: 0666", Some("mode")),
        ("/etc/sudoers.d/a", "LINE, owner: ada", Some("owner")),
    ];
    let fleet = site(&[
        ("common/unended", "* job"),
        ("common/unended.j2", "* {{ 1 }}"),
    ]);
    for (path, fields, cause) in cases {
        fleet.site.write(
            "hosts/h.yml",
            format!("files: {{{path}: {{{}}}}}", fields.replace("LINE", line)),
        );
        let run = fleet.imprint(&["check"]);
        match cause {
            Some(cause) => run
                .fails()
                .says(&format!("ignore {path} because"))
                .says(&format!("its {cause}")),
            None => run.ok(),
        };
    }
}

#[test]
fn a_file_in_a_subfolder_that_cron_or_sudo_skips_is_an_error() {
    for path in ["cron.d/a/job", "sudoers.d/a/b/rule", "cron.daily/a/job"] {
        refused(&[(&format!("hosts/h/root/etc/{path}"), "")]).says("it is in a subfolder");
    }
    for path in ["cron.d/.a/job", "sudoers.data/a/rule"] {
        site(&[(&format!("hosts/h/root/etc/{path}"), "")])
            .imprint(&["check"])
            .ok();
    }
}
