use crate::{Machine, ROLE};

const HASH: &str = "$6$salt$IxDD3jeSOb5eB1CX5LBsqZFVkJdido3OUILO5Ifz5iwMuTS4XMS130MTSuDDl3aCI6WouIL9AjRbLCelDCy.g.";

fn role(root_password: &str, alice: &str) -> String {
    format!(
        "groups: {{sre: {{gid: 3000}}}}\nusers:\n  root: {{password: '{root_password}'}}\n  games: {{absent: true}}\n  alice: {alice}\n\
         files: {{/srv/report: {{content: x, owner: 'bin:sre', mode: 2750}}}}"
    )
}

#[test]
#[ignore = "needs root and the container's tree"]
fn users_are_added_changed_and_removed_and_others_are_untouched() {
    let machine = Machine::new(&[(
        ROLE,
        &role(
            "!",
            "{uid: 2001, groups: [sre, adm], shell: /bin/bash, ssh_keys: [ssh-ed25519 AAAA]}",
        ),
    )]);
    machine
        .sh("fetch switch --dry-run")
        .ok()
        .says("would run useradd for alice");
    machine.switch();
    assert_eq!(
        machine.ask("id alice; getent passwd games || true"),
        "uid=2001(alice) gid=2001(alice) groups=2001(alice),4(adm),3000(sre)"
    );
    assert_eq!(
        machine.ask("stat -c '%U:%G %a' /srv/report ~alice/.ssh/authorized_keys /etc/shadow"),
        "bin:sre 2750\nalice:alice 600\nroot:shadow 640"
    );
    machine
        .sh("useradd bob; chown bob /srv/report; usermod -aG sudo alice")
        .ok();
    machine.switch().says("drift");
    assert_eq!(
        machine.ask("stat -c '%U %a' /srv/report; id -Gn alice"),
        "bin 2750\nalice adm sre"
    );

    machine.publish(&[(ROLE, &role(HASH, "{groups: [sre], ssh_keys: []}"))]);
    machine.switch().never_says(HASH);
    assert_eq!(
        machine
            .ask("getent shadow root | cut -d: -f2; id -Gn alice; cat ~alice/.ssh/authorized_keys"),
        format!("{HASH}\nalice sre")
    );
    assert_eq!(
        machine.ask("fetch rollback >&2; getent shadow root | cut -d: -f2; id -un bob"),
        "!\nbob"
    );

    machine.publish(&[(ROLE, &role(HASH, "{absent: true}"))]);
    machine.sh(
        "systemd-run --service-type=exec --uid=alice sleep 1000; fetch switch; ! id alice && ls -a /home/alice/.bashrc",
    )
    .ok();
    machine
        .sh("fetch rollback 0; id bob; pwck -rq; grpck -r")
        .ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_user_cannot_aim_roots_writes_with_links() {
    let machine = Machine::new(&[(
        ROLE,
        "users: {mallory: {ssh_keys: [ssh-ed25519 AAAA]}}\nfiles: {/home/mallory/own: {content: x, owner: mallory, mode: 0600}}",
    )]);
    machine.switch();
    let precious =
        "mkdir /secret; echo -n x >/secret/authorized_keys; chmod 666 /secret/authorized_keys";
    let links = "rm -r .ssh own; ln -s /secret .ssh; ln /secret/authorized_keys own; ln -s /secret app; mkdir real; ln -s real fine";
    machine
        .sh(&format!(
            "{precious}; su - mallory -c '{links}'; fetch switch"
        ))
        .ok();
    let look = "stat -c '%U %a' /secret /secret/*; cat /secret/*";
    assert_eq!(machine.ask(look), "root 755\nroot 666\nx");
    assert_eq!(
        machine.ask("cat ~mallory/.ssh/authorized_keys"),
        "ssh-ed25519 AAAA"
    );

    machine.publish(&[("roles/web/root/home/mallory/fine/file", "y")]);
    assert_eq!(machine.ask("fetch switch >&2; cat ~mallory/real/file"), "y");
    machine.publish(&[("roles/web/root/home/mallory/app/file", "y")]);
    machine.sh("fetch switch").fails().says("is not followed");
    assert_eq!(machine.ask(look), "root 755\nroot 666\nx");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn an_owner_is_resolved_after_scripts_and_an_unknown_one_stops_the_switch() {
    let machine = Machine::new(&[(ROLE, "files: {/srv/file: {content: x, owner: late}}")]);
    machine
        .sh("fetch switch")
        .fails()
        .says("the user `late`, which this host does not have");
    machine
        .fleet
        .site
        .script("roles/web/scripts/install", "useradd late");
    machine.publish(&[]);
    assert_eq!(
        machine.ask("fetch switch >&2; stat -c %U /srv/file"),
        "late"
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn another_root_gets_accounts_scripts_and_units_and_the_running_system_gets_nothing() {
    let role = "users: {alice: {uid: 2001}}\nservices: {sleeper: {unit: unit}}\n\
                files: {/etc/app: {content: x, owner: alice, validate: 'test -s /etc/app'}}\nsteps: {mark: {run: 'touch \"$IMPRINT_ROOT/marked\"'}}";
    let machine = Machine::blank(&[
        (ROLE, role),
        (
            "roles/web/unit",
            "[Service]\nExecStart=/bin/sleep 999\n[Install]\nWantedBy=multi-user.target\n",
        ),
    ]);
    machine.sh("mkdir -p /image/usr /image/dev; cp -a /etc /bin /sbin /lib /lib64 /image; mount -o bind,ro /usr /image/usr")
        .ok();
    machine.enroll("--root /image");
    machine.sh("fetch --root /image switch").ok();
    assert_eq!(
        machine.ask("cd /image; stat -c %u etc/app marked; ls etc/systemd/system/multi-user.target.wants | grep sleeper"),
        "2001\n0\nsleeper.service"
    );
    assert_eq!(
        machine.ask("id alice 2>/dev/null || pgrep sleep || ls -d /marked /etc/app /var/lib/imprint 2>/dev/null || true"),
        ""
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_group_that_only_a_user_names_is_created() {
    let machine = Machine::new(&[(ROLE, "users: {alice: {group: staffers, groups: [sre]}}")]);
    machine.switch();
    assert_eq!(machine.ask("id -Gn alice"), "staffers sre");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_service_that_was_enabled_but_not_running_stays_enabled_when_it_is_let_go() {
    let machine = Machine::new(&[(ROLE, "services: [ssh]")]);
    machine.sh("systemctl stop ssh").ok();
    machine.switch();
    machine.sh("fetch rollback 0").ok();
    assert_eq!(machine.ask("systemctl is-enabled ssh"), "enabled");
}
