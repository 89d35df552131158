//! Accounts that are changed back, deleted from the site, or declared absent.

use crate::{Machine, ROLE};

const CHECK: &str = "roles/check/init.yml";
const VERDICT: &str = "roles/check/root/etc/verdict";
/// Keeps the site from taking away its last login, and the ids that hosts choose above those that tests state.
const ADMIN: (&str, &str) = (
    "common/init.yml",
    "users: {admin: {uid: 5000, ssh_keys: [ssh-ed25519 AAAA admin]}}",
);
/// All that a rollback restores.
const ACCOUNTS: &str = "sort /etc/passwd; sort /etc/shadow
    sort /etc/group | while IFS=: read -r name _ gid members; do echo $name $gid $(echo $members | tr , '\\n' | sort); done
    grep -rs . /home/*/.ssh/authorized_keys /srv/*/.ssh/authorized_keys | sort; pwck -rq | grep -v 'directory\\|changes' || true; grpck -r";

/// A machine whose check fails while the verdict is not "good".
fn machine(role: &str) -> Machine {
    Machine::new(&[
        ("hosts/web1.yml", "roles: [web, check]"),
        (
            CHECK,
            "checks: {verdict: {run: grep -q good /etc/verdict, retries: 0}}",
        ),
        (VERDICT, "good"),
        (ROLE, role),
        ADMIN,
    ])
}

impl Machine {
    fn switch_to(&self, role: &str) -> imprint_tests::Run {
        self.publish(&[(ROLE, role), (VERDICT, "good")]);
        self.switch()
    }

    fn fail_to_switch_to(&self, role: &str) {
        self.publish(&[(ROLE, role), (VERDICT, "bad")]);
        self.sh("fetch switch").exits(1).says("switching back");
    }

    /// Whether the account is open, its further groups, its password and its keys.
    fn access(&self, name: &str) -> String {
        self.ask(&format!(
            "echo $(su {name} -s /bin/sh -c 'echo open' 2>/dev/null || echo closed) $(id -Gn {name} | cut -s -d' ' -f2-) \
             $(getent shadow {name} | cut -d: -f2) $(cut -d' ' -f3 ~{name}/.ssh/authorized_keys 2>/dev/null)"
        ))
    }
}

fn random_user(random: &mut fastrand::Rng, number: usize, may_leave: bool) -> Option<String> {
    let mut fields = Vec::new();
    let variant = random.u8(..2);
    let stated = [
        format!("uid: 2{number}0{variant}"),
        format!("group: {}", ["users", "team"][usize::from(variant)]),
        format!(
            "groups: [{}]",
            ["", "sudo", "adm, team", "extra"][random.usize(..4)]
        ),
        format!("comment: Number {variant}"),
        format!("shell: /bin/{}", ["sh", "bash"][usize::from(variant)]),
        format!("password: '$6$salt$hash{variant}'"),
        format!("ssh_keys: [ssh-ed25519 AAAA key{variant}]"),
    ];
    fields.extend(stated.into_iter().filter(|_| random.u8(..3) == 0));
    match random.u8(..6) {
        0 if may_leave => None,
        1 if may_leave => Some("{absent: true}".to_owned()),
        _ => Some(format!("{{{}}}", fields.join(", "))),
    }
}

fn random_role(random: &mut fastrand::Rng, may_leave: bool) -> String {
    let user = |(number, name)| {
        Some(format!(
            "{name}: {}",
            random_user(random, number, may_leave)?
        ))
    };
    let users: Vec<String> = ["old", "ann", "ben"]
        .into_iter()
        .enumerate()
        .filter_map(user)
        .collect();
    let groups = ["", "team: {gid: 3000}", "team: {gid: 3001}, spare: {}"][random.usize(..3)];
    format!("users: {{{}}}\ngroups: {{{groups}}}", users.join(", "))
}

#[test]
#[ignore = "needs root and the container's tree"]
fn random_releases_are_switched_back_and_rolled_back_exactly() {
    // Between them, these meet a user who returns, a group that outlives its user, and an id that is wanted twice.
    for seed in [0, 3, 12, 38] {
        let mut random = fastrand::Rng::with_seed(seed);
        let it = machine("");
        it.sh("useradd -m -G adm -p original -e 2999-01-01 -c Own old; chage -d 20000 -M 9000 -I 5 old; su - old -c 'mkdir .ssh; echo ssh-rsa AAAA own >.ssh/authorized_keys'").ok();
        let mut held = vec![(0, it.ask(ACCOUNTS))];
        let mut story = Vec::new();
        let mut current = 0;
        for turn in 0..14 {
            it.fleet
                .site
                .write("roles/web/root/etc/turn", turn.to_string());
            match random.u8(..5) {
                0 if current != 0 => {
                    story.push(format!(
                        "fail on {}",
                        random_role(&mut random.clone(), false)
                    ));
                    it.fail_to_switch_to(&random_role(&mut random, false));
                }
                1 | 2 if turn > 1 => {
                    current = random.usize(..held.len());
                    story.push(format!("roll back to {}", held[current].0));
                    it.sh(&format!("fetch rollback {}", held[current].0)).ok();
                }
                _ => {
                    let role = random_role(&mut random, true);
                    it.switch_to(&role);
                    let number = it.sh("fetch status --json").json()["generation"]
                        .as_u64()
                        .unwrap();
                    story.push(format!("{number} is {role}"));
                    held.push((number, it.ask(ACCOUNTS)));
                    current = held.len() - 1;
                }
            }
            let found = it.ask(ACCOUNTS);
            let lacking = |one: &str, other: &str| {
                Vec::from_iter(
                    one.lines()
                        .filter(|line| !other.lines().any(|it| it == *line))
                        .map(str::to_owned),
                )
            };
            assert_eq!(
                lacking(&found, &held[current].1),
                lacking(&held[current].1, &found),
                "seed {seed}: {story:#?}"
            );
        }
    }
}

#[test]
#[ignore = "needs root and the container's tree"]
fn deleting_a_user_ends_the_access_that_the_site_gave() {
    let access = "groups: [sudo, adm], password: site, ssh_keys: [ssh-ed25519 AAAA site]";
    let role = format!("users: {{made: {{{access}}}, old: {{{access}}}, daemon1: {{system: true, home: /srv/daemon1, {access}}}}}").replace("password: site", "password: $6$a$site");
    let it = machine(&role);
    it.sh("useradd -m -G adm -p own old; su - old -c 'mkdir .ssh; echo ssh-rsa AAAA own >.ssh/authorized_keys'").ok();
    it.switch();
    let all = || ["made", "old", "daemon1"].map(|name| it.access(name));
    assert_eq!(all(), ["open adm sudo $6$a$site site"; 3]);

    // A switch-back lets no person in again, but a daemon has to work.
    it.fail_to_switch_to("");
    assert_eq!(
        all(),
        [
            "closed !",
            "open adm $6$a$site",
            "open adm sudo $6$a$site site"
        ]
    );
    it.switch_to("");
    assert_eq!(all(), ["closed !", "open adm $6$a$site", "open $6$a$site"]);
    it.switch_to(&role);
    assert_eq!(all(), ["open adm sudo $6$a$site site"; 3]);
    it.switch_to("");
    it.sh("fetch rollback 0; ! id made && ! id daemon1 && test -d /home/made")
        .ok();
    assert_eq!(it.access("old"), "open adm own own");
    // The key that the site had replaced goes again with a generation from after that.
    it.sh("fetch rollback 3").ok();
    assert_eq!(it.access("old"), "open adm $6$a$site");
    it.sh("fetch rollback 0").ok();
    assert_eq!(it.access("old"), "open adm own own");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_leaver_stays_out_until_the_site_or_a_rollback_says_otherwise() {
    let role = "users: {leaver: {uid: 2000, ssh_keys: [ssh-ed25519 AAAA key]}}";
    let absent = "users: {leaver: {absent: true}}";
    let it = machine(role);
    it.switch();
    it.sh("chage -E 2999-01-01 leaver").ok();
    let open = it.ask(ACCOUNTS);
    it.fail_to_switch_to(absent);
    for command in [
        "fetch switch",
        "fetch switch --force",
        "mv /shared/mirror /shared/away; fetch switch --force; mv /shared/away /shared/mirror",
    ] {
        it.sh(&format!("set +e; {command}"));
        assert_eq!(it.access("leaver"), "closed !", "{command}");
    }
    // The site takes its mistake back.
    it.switch_to(role);
    assert_eq!(it.ask(ACCOUNTS), open);

    it.publish(&[(ROLE, absent)]);
    it.sh("systemd-run -q --uid=leaver -p Type=exec sh -c 'trap \"\" TERM; sleep 600'; fetch switch --skip-checks").ok();
    assert_eq!(it.access("leaver"), "closed !");
    it.switch().says("running userdel for leaver: uid 2000");
    it.sh("! id leaver && ! pgrep -u 2000 && ! getent group leaver")
        .ok();
    it.sh("fetch rollback").ok();
    assert_eq!(it.ask(ACCOUNTS), open);
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_removal_takes_no_group_that_something_uses() {
    let it = machine(
        "users: {declared: {}, joined: {}, primary: {}, owning: {}, packaged: {}, lone: {}}",
    );
    it.switch();
    it.sh("useradd -g primary -G joined other; dpkg-statoverride --add root packaged 750 /srv/x")
        .ok();
    let groups = "getent group declared joined primary owning packaged";
    let before = it.ask(groups);
    let users = [
        "declared", "joined", "primary", "owning", "packaged", "lone",
    ]
    .map(|name| format!("{name}: {{absent: true}}"));
    it.switch_to(&format!(
        "groups: [declared]\ndirs: {{/srv/shared: {{group: owning}}}}\nusers: {{{}}}",
        users.join(", ")
    ));
    assert_eq!(it.ask(groups), before);
    assert_eq!(it.ask("getent passwd declared joined primary owning packaged lone || getent group lone || true"), "");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn an_id_goes_to_nobody_else_and_comes_back_with_its_account() {
    let first = "users: {ann: {}, svc: {system: true}}\ngroups: {team: {}}";
    let gone = "ann: {absent: true}, svc: {absent: true}";
    let it = machine(first);
    it.switch();
    let ids = |user: &str, daemon: &str, group: &str| {
        it.ask(&format!("id -u {user}; id -g {user}; id -u {daemon}; id -g {daemon}; getent group {group} | cut -d: -f3"))
    };
    let old = ids("ann", "svc", "team");
    let uid = it.ask("id -u ann");
    it.switch_to(&format!(
        "users: {{{gone}}}\ngroups: {{team: {{absent: true}}}}"
    ));
    it.switch_to("users: {ben: {}, svc2: {system: true}}\ngroups: {crew: {}}");
    let new = ids("ben", "svc2", "crew");
    assert!(
        new.lines().all(|id| !old.lines().any(|it| it == id)),
        "{old} {new}"
    );
    it.publish(&[(ROLE, &format!("users: {{cat: {{uid: {uid}}}}}"))]);
    it.sh("fetch switch")
        .fails()
        .says(&format!("the uid {uid} belonged to ann"));
    it.switch_to(first);
    assert_eq!(ids("ann", "svc", "team"), old);
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_user_with_services_is_changed_while_they_are_stopped() {
    let role = |fields: &str| {
        format!(
            "users: {{svc: {{system: true, {fields}}}}}\nservices: {{app: {{unit: app.service}}}}"
        )
    };
    let it = machine("");
    it.fleet.site.write("roles/web/app.service", "[Service]\nType=exec\nUser=svc\nRestart=always\nExecStart=/bin/sleep 600\n[Install]\nWantedBy=multi-user.target");
    it.switch_to(&role("uid: 900, home: /var/lib/svc"));
    let look =
        "getent passwd svc | cut -d: -f3,6; ps -o uid= -p $(systemctl show -P MainPID app) | xargs";
    it.switch_to(&role("uid: 901, home: /srv/svc"));
    assert_eq!(it.ask(look), "901:/srv/svc\n901");
    it.fail_to_switch_to(&role("uid: 902, home: /opt/svc"));
    assert_eq!(it.ask(look), "901:/srv/svc\n901");

    // What the site does not manage is never killed for a change.
    it.sh("systemd-run -q --unit=manual --uid=svc -p Type=exec sleep 600")
        .ok();
    it.publish(&[(ROLE, &role("uid: 903")), (VERDICT, "good")]);
    it.sh("fetch switch").exits(1).says("used by process");
    assert_eq!(
        it.ask(&format!("systemctl is-active manual; {look}")),
        "active\n901:/srv/svc\n901"
    );
    it.sh("fetch rollback 0; ! id svc && ! pgrep -u 901").ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_name_from_a_directory_service_is_not_made_while_that_is_down() {
    let it = machine(
        "users: {remote: {ssh_keys: [ssh-ed25519 AAAA one]}, local: {group: staffers}}\ngroups: [staffers]",
    );
    it.sh(
        r#"mv /usr/bin/getent /usr/bin/getent.real; cat >/usr/bin/getent <<'END'
#!/bin/sh
[ -e /run/down ] || case "$*" in
*passwd*remote) exec echo remote:x:50001:50001::/srv/remote:/bin/sh ;;
*group*staffers) exec echo staffers:x:100: ;;
esac
exec getent.real "$@"
END
chmod 755 /usr/bin/getent; fetch switch; touch /run/down"#,
    )
    .ok();
    it.switch_to("users: {remote: {ssh_keys: [ssh-ed25519 AAAA two]}, local: {group: staffers}}\ngroups: [staffers]");
    assert_eq!(
        it.ask("! grep -e ^remote: -e ^staffers: /etc/passwd /etc/group; id -g local; cd /srv/remote/.ssh; stat -c %u *; cat *"),
        "100\n50001\nssh-ed25519 AAAA two"
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_dry_run_and_the_log_show_both_values_and_no_password() {
    let it = machine("users: {ann: {shell: /bin/sh, password: $6$a$first}}");
    it.switch();
    it.publish(&[(ROLE, "users: {ann: {shell: /bin/bash, groups: [sudo], password: $6$a$second}, games: {absent: true}}")]);
    let before = it.ask(ACCOUNTS);
    let change =
        "usermod for ann: shell /bin/sh -> /bin/bash, password (not shown), groups [] -> [sudo]";
    it.sh("fetch switch --dry-run")
        .ok()
        .says(change)
        .says("expiry never -> expired")
        .says("userdel for games")
        .never_says("$6$");
    assert_eq!(it.ask(ACCOUNTS), before);
    it.switch();
    it.sh("fetch log").ok().says(change).never_says("$6$");
    it.sh("fetch rollback --dry-run")
        .ok()
        .says("shell /bin/bash -> /bin/sh")
        .says("useradd for games: uid 5")
        .never_says("$6$");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_kill_at_any_point_loses_no_old_value() {
    let it = machine("users: {ann: {uid: 2000}, ben: {}}");
    it.switch();
    let before = it.ask(ACCOUNTS);
    it.publish(&[(ROLE, "users: {ann: {shell: /bin/bash, groups: [sudo], password: $6$a$b}, ben: {absent: true}, cat: {}}")]);
    for number in (1..).step_by(5) {
        let run = it.sh(&format!("IMPRINT_FAULT=kill:{number} fetch switch --force"));
        it.sh("fetch rollback 1").ok();
        assert_eq!(it.ask(ACCOUNTS), before, "{}", run.output());
        if run.code == Some(0) {
            assert!(number > 20, "this fetch has no fault hooks");
            break;
        }
    }
}

#[test]
#[ignore = "needs root and the container's tree"]
fn leavers_are_shut_out_by_a_release_that_fails_before_its_commit() {
    let keys = "{ssh_keys: [ssh-ed25519 AAAA site]}";
    let role = format!("users: {{gone: {keys}, deleted: {keys}, old: {keys}}}");
    let it = machine(&role);
    it.sh("useradd -m old").ok();
    let all = || ["gone", "deleted", "old"].map(|name| it.access(name));
    for failure in [
        "packages: [no-such-package]",
        "files: {/etc/x: {content: x, validate: 'false'}}",
    ] {
        for (users, expected) in [
            (
                "gone: {absent: true}".to_owned(),
                ["closed !", "closed !", "open !"],
            ),
            // No field of any account changes here.
            (
                format!("gone: {keys}, deleted: {keys}"),
                ["open ! site", "open ! site", "open !"],
            ),
        ] {
            it.switch_to(&role);
            assert_eq!(all(), ["open ! site"; 3]);
            it.publish(&[(ROLE, &format!("users: {{{users}}}\n{failure}"))]);
            it.sh("fetch switch").exits(1);
            assert_eq!(all(), expected, "{users}, {failure}");
        }
    }
}

#[test]
#[ignore = "needs root and the container's tree"]
fn primary_groups_former_ids_shared_ids_and_new_homes() {
    let it = machine("");
    it.sh("useradd old; useradd -g users plain; useradd -o -u 0 toor; useradd -p own forced; chage -d 0 forced").ok();
    let before = it.ask(ACCOUNTS);
    let keys = "ssh_keys: [ssh-ed25519 AAAA key]";
    it.switch_to(&format!(
        "groups: {{team: {{gid: 3000}}}}
users: {{old: {{group: sudo}}, plain: {{group: sudo}}, toor: {{absent: true}}, forced: {{password: '!'}},
  ann: {{uid: 2000, group: team, {keys}}}}}"
    ));

    let ann = format!("ann: {{uid: 2001, home: /srv/ann, {keys}}}");
    it.switch_to(&format!(
        "groups: {{team: {{absent: true}}}}\nusers: {{{ann}}}"
    ))
    .says("it is the primary group of ann");
    it.switch();
    assert_eq!(
        it.ask("id -Gn old; id -Gn plain; id -Gn ann; stat -c %U /srv/ann"),
        "old\nusers\nteam\nann"
    );

    for (uid, message) in [(2000, "belonged to ann"), (2001, "belongs to ann")] {
        it.publish(&[(ROLE, &format!("users: {{{ann}, ben: {{uid: {uid}}}}}"))]);
        it.sh("fetch switch").exits(1).says(message);
    }
    it.sh("fetch rollback 0").ok();
    assert_eq!(it.ask(ACCOUNTS), before);
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_user_comes_back_exactly_after_a_new_gid_a_removal_and_a_return() {
    let it = machine("groups: {team: {gid: 3000}}\nusers: {ann: {group: team}}");
    it.switch();
    let first = it.ask(ACCOUNTS);
    for ann in ["{}", "{absent: true}", "{groups: [sudo]}"] {
        it.switch_to(&format!(
            "groups: {{team: {{gid: 3001}}}}\nusers: {{ann: {ann}}}"
        ));
    }
    it.sh("fetch rollback 1").ok();
    assert_eq!(it.ask(ACCOUNTS), first);
}
