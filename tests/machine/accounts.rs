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
    let it = Machine::new(&[(
        ROLE,
        &role(
            "!",
            "{uid: 2001, groups: [sre, adm], shell: /bin/bash, ssh_keys: [ssh-ed25519 AAAA]}",
        ),
    )]);
    it.sh("fetch switch --dry-run")
        .ok()
        .says("would run useradd for alice");
    it.switch();
    assert_eq!(
        it.ask("id alice; getent passwd games || true"),
        "uid=2001(alice) gid=2001(alice) groups=2001(alice),4(adm),3000(sre)"
    );
    assert_eq!(
        it.ask("stat -c '%U:%G %a' /srv/report ~alice/.ssh/authorized_keys /etc/shadow"),
        "bin:sre 2750\nalice:alice 600\nroot:shadow 640"
    );
    it.sh("useradd bob; chown bob /srv/report; usermod -aG sudo alice")
        .ok();
    it.switch().says("drift");
    assert_eq!(
        it.ask("stat -c '%U %a' /srv/report; id -Gn alice"),
        "bin 2750\nalice adm sre"
    );

    it.publish(&[(ROLE, &role(HASH, "{groups: [sre], ssh_keys: []}"))]);
    it.switch().never_says(HASH);
    assert_eq!(
        it.ask("getent shadow root | cut -d: -f2; id -Gn alice; cat ~alice/.ssh/authorized_keys"),
        format!("{HASH}\nalice sre")
    );
    assert_eq!(
        it.ask("fetch rollback >&2; getent shadow root | cut -d: -f2; id -un bob"),
        "!\nbob"
    );

    it.publish(&[(ROLE, &role("!", "{absent: true}"))]);
    it.sh(
        "systemd-run --service-type=exec --uid=alice sleep 1000; fetch switch; ! id alice && ls -a /home/alice/.bashrc",
    )
    .ok();
    it.sh("fetch rollback 0; id bob; pwck -rq; grpck -r").ok();
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_user_cannot_aim_roots_writes_with_links() {
    let it = Machine::new(&[(
        ROLE,
        "users: {mallory: {ssh_keys: [ssh-ed25519 AAAA]}}\nfiles: {/home/mallory/own: {content: x, owner: mallory, mode: 0600}}",
    )]);
    it.switch();
    let precious =
        "mkdir /secret; echo -n x >/secret/authorized_keys; chmod 666 /secret/authorized_keys";
    let links = "rm -r .ssh own; ln -s /secret .ssh; ln /secret/authorized_keys own; ln -s /secret app; mkdir real; ln -s real fine";
    it.sh(&format!(
        "{precious}; su - mallory -c '{links}'; fetch switch"
    ))
    .ok();
    let look = "stat -c '%U %a' /secret /secret/*; cat /secret/*";
    assert_eq!(it.ask(look), "root 755\nroot 666\nx");
    assert_eq!(
        it.ask("cat ~mallory/.ssh/authorized_keys"),
        "ssh-ed25519 AAAA"
    );

    it.publish(&[("roles/web/root/home/mallory/fine/file", "y")]);
    assert_eq!(it.ask("fetch switch >&2; cat ~mallory/real/file"), "y");
    it.publish(&[("roles/web/root/home/mallory/app/file", "y")]);
    it.sh("fetch switch").fails().says("is not followed");
    assert_eq!(it.ask(look), "root 755\nroot 666\nx");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn an_owner_is_resolved_after_scripts_and_an_unknown_one_stops_the_switch() {
    let it = Machine::new(&[(ROLE, "files: {/srv/file: {content: x, owner: late}}")]);
    it.sh("fetch switch")
        .fails()
        .says("the user `late`, which this host does not have");
    it.fleet
        .site
        .script("roles/web/scripts/install", "useradd late");
    it.publish(&[]);
    assert_eq!(it.ask("fetch switch >&2; stat -c %U /srv/file"), "late");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn another_root_gets_accounts_scripts_and_units_and_the_running_system_gets_nothing() {
    let role = "users: {alice: {uid: 2001}}\nservices: {napper: {unit: unit}}\n\
                files: {/etc/app: {content: x, owner: alice, validate: 'test -s /etc/app'}}\nsteps: {mark: {run: 'touch \"$IMPRINT_ROOT/marked\"'}}";
    let it = Machine::blank(&[
        (ROLE, role),
        (
            "roles/web/unit",
            "[Service]\nExecStart=/bin/sleep 999\n[Install]\nWantedBy=multi-user.target\n",
        ),
    ]);
    it.sh("mkdir -p /image/usr /image/dev; cp -a /etc /bin /sbin /lib /lib64 /image; mount -o bind,ro /usr /image/usr")
        .ok();
    it.enroll("--root /image");
    it.sh("fetch --root /image switch").ok();
    assert_eq!(
        it.ask("cd /image; stat -c %u etc/app marked; ls etc/systemd/system/multi-user.target.wants | grep napper"),
        "2001\n0\nnapper.service"
    );
    assert_eq!(
        it.ask("id alice 2>/dev/null || pgrep sleep || ls -d /marked /etc/app /var/lib/imprint 2>/dev/null || true"),
        ""
    );
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_group_that_only_a_user_names_is_created() {
    let it = Machine::new(&[(ROLE, "users: {alice: {group: staffers, groups: [sre]}}")]);
    it.switch();
    assert_eq!(it.ask("id -Gn alice"), "staffers sre");
}

#[test]
#[ignore = "needs root and the container's tree"]
fn a_service_that_was_enabled_but_not_running_stays_enabled_when_it_is_let_go() {
    let it = Machine::new(&[(ROLE, "services: [ssh]")]);
    it.sh("systemctl stop ssh").ok();
    it.switch();
    it.sh("fetch rollback 0").ok();
    assert_eq!(it.ask("systemctl is-enabled ssh"), "enabled");
}
