//! Who can learn a secret from a file's mode or an object's size.

use crate::inspect::{bundle, secret};
use imprint_tests::{Fleet, Run, Tree};

fn encrypt_file(fleet: &Fleet, path: &str, plain: impl AsRef<[u8]>) {
    let mut command = fleet.command(&["secret", "encrypt", "--to", &format!("site/{path}")]);
    Run::with_input(&mut command, plain).ok();
}

/// Text that no compressor can shorten by itself, beyond its alphabet.
fn noise(length: usize) -> String {
    (0..length).map(|_| fastrand::alphabetic()).collect()
}

/// The host `h` has the secret parameter `password`, and a secret in each file named `.age`.
fn site_with(files: &[(&str, &str)]) -> Fleet {
    let fleet = Fleet::new(&[]);
    let host = format!("parameters:\n  password: {}\n", secret(&fleet, "hunter2"));
    fleet.site.write("hosts/h.yml", &host);
    for (path, text) in files {
        match *path {
            "hosts/h.yml" => drop(fleet.site.write(path, format!("{host}{text}"))),
            _ if path.ends_with(".age") => encrypt_file(&fleet, path, text),
            _ => drop(fleet.site.write(path, text)),
        }
    }
    fleet
}

#[test]
fn a_host_is_sent_only_the_secrets_that_end_up_in_its_files() {
    let own = "own's\"key";
    let templates = [
        (
            "{% for name, key in keys.items() if name == 'h' %}{{ key }}{% endfor %}",
            true,
        ),
        ("{{ (keys | dictsort)[2][1] | quote }}", true),
        (
            "{% set all = keys.values() | select | list %}{{ all[0] | b64encode }}",
            true,
        ),
        (
            "{% set unused %}{{ url }}{% endset %}{{ keys.h | tojson }} admin",
            true,
        ),
        (
            "{% if keys.b and keys.c is defined %}{{ keys.h | urlencode }}{% endif %}",
            true,
        ),
        ("{{ keys | tojson | length > 9 }} {{ keys.h[:3] }}", false),
    ];
    let fleet = Fleet::new(&[("hosts/h.yml", "")]);
    let [h, b, c] = [own, "admin", &noise(40)].map(|plain| secret(&fleet, plain));
    let parameters =
        format!("parameters:\n url: 'x:${{keys:c}}'\n keys:\n  h: {h}\n  b: {b}\n  c: {c}\n");
    fleet.site.write("common/init.yml", parameters);
    for (template, has_all_of_it) in templates {
        fleet.site.write("common/root/key.j2", template);
        let sent = &crate::inspect::scopes(&fleet, "h")[0]["secrets"];
        let expected = has_all_of_it.then_some([own]);
        assert_eq!(*sent, serde_json::json!(expected), "{template}");
    }
    let revoked = fleet.imprint(&["revoke", "h", "--mirror", "mirror"]).ok();
    revoked
        .says("init.yml:4")
        .never_says("init.yml:5")
        .never_says("init.yml:6");
}

#[test]
fn a_secret_in_quotes_is_not_taken_for_text() {
    let fleet = Fleet::new(&[]);
    let host = format!("parameters: {{password: '{}'}}", secret(&fleet, "x"));
    fleet.site.write("hosts/h.yml", host);
    fleet.imprint(&["check"]).fails().says("remove the quotes");
}

#[test]
fn a_mode_for_other_content_never_opens_a_secret() {
    let plain = ("common/root/etc/app/conf", "plain");
    let open = ("common/init.yml", "files: {/etc/app/conf: {mode: 0644}}");
    let folder = "dirs: {/etc/app: {source: app/, file_mode: 0444}}";
    let folder = ("common/init.yml", folder);
    let source = "files: {/etc/app/conf: {source: conf.j2, mode: 0644}}";
    let appended = "files: {/etc/app/conf: {content: x, append: true, mode: 0644}}";
    let content = "files: {/etc/app/conf: {content: '${password}'}}";
    let template = "{{ password }}";
    let of_content = "files: {/etc/app/conf: {content: 'a ${password}', mode: 0644}}";
    let sites: [&[(&str, &str)]; 11] = [
        &[open, ("common/root/etc/app/conf.j2", template)],
        &[("common/init.yml", of_content)],
        &[
            open,
            ("common/root/etc/app/conf.j2", "{% include 'more' %}"),
            ("common/more", "plain"),
            ("hosts/h/more", template),
        ],
        &[plain, open, ("hosts/h/root/etc/app/conf.age", "x")],
        &[plain, open, ("hosts/h/root/etc/app/conf.part.age", "x")],
        &[plain, open, ("hosts/h/root/etc/app/conf.j2", template)],
        &[plain, open, ("hosts/h.yml", content)],
        &[folder, ("common/app/a", ""), ("hosts/h/app/conf.age", "x")],
        &[folder, ("common/app/a", ""), ("common/app/conf.age", "x")],
        &[
            ("common/init.yml", source),
            ("common/conf.j2", "plain"),
            ("hosts/h/conf.j2", template),
        ],
        &[
            ("common/init.yml", appended),
            ("hosts/h/root/etc/app/conf.part.j2", template),
        ],
    ];
    for files in sites {
        let fleet = site_with(files);
        for args in [&["check"][..], &["build", "--to", "mirror"]] {
            let run = fleet.imprint(args).fails();
            run.says("stated for other content").says("common/init.yml");
        }
    }
}

#[test]
fn a_mode_that_is_stated_for_a_secret_or_keeps_others_out_holds() {
    let stated = |mode: &str| format!("files: {{/etc/conf: {{mode: {mode}}}}}");
    for (general, own, mode) in [
        (stated("0644"), stated("0600"), 0o600),
        (stated("0644"), stated("0644"), 0o644),
        (stated("0640"), String::new(), 0o640),
    ] {
        let fleet = site_with(&[
            ("common/root/etc/conf", "plain"),
            ("common/init.yml", &general),
            ("hosts/h/root/etc/conf.age", "x"),
            ("hosts/h.yml", &own),
        ]);
        fleet.build();
        let host = fleet.enroll("h");
        host.switch();
        assert_eq!(host.root.mode("etc/conf"), mode);
    }
}

#[test]
fn adopt_encrypts_what_a_folder_keeps_private_and_keeps_it_private() {
    for (paths, mode) in [
        (&["/etc/certs"][..], 0o644),
        (&["/etc/certs/private/shop/key"], 0o644),
        (&["/etc/certs/private/shop/key", "/etc/certs/readme"], 0o644),
        (&["/etc/door/key"], 0o640),
    ] {
        let fleet = Fleet::new(&[("hosts/h.yml", "")]);
        let machine = Tree::new(fleet.scratch.join("machine"));
        machine
            .write("etc/certs/private/shop/key", "canary")
            .write("etc/certs/readme", "public")
            .symlink("etc/door", "certs/private/shop");
        for folder in ["etc", "etc/certs", "etc/certs/private/shop"] {
            machine.chmod(folder, 0o755);
        }
        machine
            .chmod("etc/certs/private/shop/key", 0o644)
            .chmod("etc/certs/readme", 0o644)
            .chmod("etc/certs/private", 0o750)
            .chmod("", 0o700);
        let options = ["--to", "common", "--root", "machine", "--json"];
        let adopt = fleet.imprint(&[&["adopt"], paths, &options].concat());
        for copy in adopt.ok().json().as_array().unwrap() {
            let is_key = copy["path"].as_str().unwrap().ends_with("key");
            assert_eq!(copy["encrypted"], is_key, "{copy}");
        }
        fleet.build();
        let declared = fleet.site.read("common/init.yml");
        let has = |name: &str, mode: u32| {
            let mut lines = declared.lines();
            lines.any(|line| line.contains(name) && line.ends_with(&format!("{mode:04o}}}")))
        };
        assert!(has("/key", mode), "{declared}");
        assert_eq!(has("/private", 0o750), mode == 0o644, "{declared}");
    }
}

/// The sizes of the host's bundle, and of all its packs and patches.
fn sizes(fleet: &Fleet) -> (usize, Vec<u64>) {
    let token = crate::inspect::token(fleet, "h");
    let sealed = crate::inspect::sealed_bundle(&fleet.mirror, &token);
    let mut linked: Vec<u64> = bundle(fleet, "h").links().map(|link| link.size).collect();
    linked.sort_unstable();
    (sealed.bytes().len(), linked)
}

#[test]
fn no_size_tells_a_right_guess_from_a_wrong_one() {
    let password = noise(300);
    let big = format!("{{{{ guess }}}}{{{{ password }}}}{}", "x".repeat(1 << 20));
    let places: [&[(&str, &str)]; 5] = [
        &[("common/root/etc/a.j2", "{{ guess }} {{ password }}")],
        &[
            ("common/root/etc/a.j2", "{{ guess }}"),
            ("common/root/etc/b.j2", "{{ password }}"),
        ],
        &[("common/root/etc/a.j2", &big)],
        &[("common/init.yml", "uses: [guess, password]")],
        &[(
            "common/init.yml",
            "checks: {a: {run: 'echo ${guess} ${password}'}}",
        )],
    ];
    for files in places {
        let fleet = Fleet::new(files);
        let sealed = secret(&fleet, &password);
        let [wrong, right] = [&noise(300), &password].map(|guess| {
            let host = format!("parameters:\n  guess: {guess}\n  password: {sealed}\n");
            fleet.site.write("hosts/h.yml", host);
            fleet.build();
            let built = sizes(&fleet);
            fleet.imprint(&["revoke", "h", "--mirror", "mirror"]).ok();
            let resealed = sizes(&fleet);
            fleet.scratch.remove("mirror");
            [built, resealed]
        });
        assert_eq!(wrong, right, "{}", files[0].0);
    }
}

#[test]
fn no_patch_leads_to_or_from_a_pack_with_a_secret() {
    let filler = noise(20_000);
    let fleet = site_with(&[]);
    let publish = |text: &str| {
        let text = format!("{{{{ host.name }}}}{filler}{text}");
        fleet.site.write("common/root/etc/a.j2", text);
        fleet.build();
        let deliveries = bundle(&fleet, "h").deliveries;
        deliveries.values().any(|delivery| delivery.patch.is_some())
    };
    let texts = ["1", "2", "{{ password }}", "{{ password }}3", "4", "5"];
    assert_eq!(texts.map(publish), [false, true, false, false, false, true]);
}

#[test]
fn a_later_layer_cannot_point_an_open_file_at_a_secret() {
    let fleet = Fleet::new(&[
        ("hosts/h.yml", ""),
        ("common/root/x.j2", "{{ app.a }}{{ open }}"),
    ]);
    let [hidden, open] = ["hidden", "open"].map(|plain| secret(&fleet, plain));
    let common = format!(
        "files: {{/x: {{mode: 0644}}}}\nparameters:\n app: {{a: plain}}\n hidden: {hidden}\n open: {open}\n"
    );
    fleet.site.write("common/init.yml", common);
    fleet.site.write(
        "hosts/h.yml",
        "parameters: {app: {a: other, b: '${hidden}'}}",
    );
    fleet.build();
    let host = "parameters: {app: {a: '${hidden}'}}\n";
    fleet.site.write("hosts/h.yml", host);
    fleet
        .imprint(&["check"])
        .fails()
        .says("comes by hosts/h.yml");
    fleet.site.write(
        "hosts/h.yml",
        format!("{host}files: {{/x: {{mode: 0644}}}}"),
    );
    fleet.build();
}

#[test]
fn a_private_key_is_shipped_only_as_a_secret() {
    let fleet = Fleet::new(&[("hosts/h.yml", "")]);
    for part in ["signer", "sealing", "secrets"] {
        let key = fleet.imprint(&["keys", "export", part]).ok().stdout;
        for (path, text) in [
            ("common/root/a", key.clone()),
            ("common/root/a.part.j2", key.clone()),
            ("common/scripts/post", format!("cat <<END\n{key}END\n")),
            (
                "common/init.yml",
                format!("files: {{/a: {{content: {key:?}}}}}"),
            ),
        ] {
            fleet.site.write(path, text);
            for args in [&["check"][..], &["build", "--to", "mirror"]] {
                let run = fleet.imprint(args).fails();
                run.says("a private key").says(path).never_says(key.trim());
            }
            fleet.site.remove(path);
        }
        encrypt_file(&fleet, &format!("common/root/{part}.age"), key);
    }
    fleet
        .site
        .write("common/root/keys", fleet.site.read("keys.yml"));
    fleet.build();
}

#[test]
fn a_secret_that_is_cut_off_fails_check() {
    let fleet = site_with(&[
        ("common/root/x.j2", "{{ password }}"),
        ("common/root/y.age", "y"),
    ]);
    fleet.imprint(&["check"]).ok();
    let armor = fleet.site.read("common/root/y.age");
    for length in [60, armor.len() - 40, armor.rfind("-----END").unwrap()] {
        fleet.site.write("common/root/y.age", &armor[..length]);
        fleet
            .imprint(&["check"])
            .fails()
            .says("damaged")
            .says("y.age");
    }
    fleet.site.remove("common/root/y.age");
    let whole = secret(&fleet, "x");
    let cut = |length: usize| whole[..length].to_owned();
    let spaced = format!("{} {}", &whole[..60], &whole[60..]);
    for value in [cut(100), cut(whole.len() - 1), cut(whole.len() - 8), spaced] {
        fleet
            .site
            .write("hosts/h.yml", format!("parameters:\n  password: {value}"));
        fleet
            .imprint(&["check"])
            .fails()
            .says("damaged")
            .says("hosts/h.yml:2");
    }
}
