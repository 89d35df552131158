use crate::support::*;

const CONFIG: &str = "roles/web/root/etc/app.conf";

#[test]
fn a_local_edit_is_saved_reported_and_repaired_even_with_size_and_mtime_unchanged() {
    let (fleet, host) = site_with(&[(CONFIG, "port 80")], |fleet| {
        fleet
            .site
            .script("roles/web/scripts/post", &note("$IMPRINT_CHANGED"));
    });
    host.switch();
    host.switch();
    ran(&host);
    let path = host.root.join("etc/app.conf");
    let modified = path.metadata().unwrap().modified().unwrap();
    host.root.write("etc/app.conf", "port 99");
    std::fs::File::open(&path)
        .unwrap()
        .set_modified(modified)
        .unwrap();

    let run = with_mirror_down(&fleet, || host.fetch(&["switch", "--json"]).fails());
    let change = &run.json()["changes"][0];
    assert_eq!(
        host.root.read(&format!(
            "var/lib/imprint/saved/{}",
            change["saved"].as_str().unwrap()
        )),
        "port 99"
    );
    assert_eq!(
        (host.root.read("etc/app.conf"), ran(&host)),
        ("port 80".into(), vec!["/etc/app.conf".into()])
    );
    assert_eq!(
        (&status(&host)["drift"][0], generation(&host)),
        (&"/etc/app.conf".into(), 1)
    );
}

#[test]
fn a_local_edit_is_saved_before_a_release_overwrites_or_removes_it() {
    let (fleet, host) = site(&[(CONFIG, "1"), ("roles/web/root/etc/goes", "1")]);
    host.switch();
    host.root
        .write("etc/app.conf", "first edit")
        .write("etc/goes", "second edit");
    fleet.site.remove("roles/web/root/etc/goes");
    publish(&fleet, &[(CONFIG, "2")]);
    host.switch().says("local edit, saved as");
    host.fetch(&["gc"]).ok();
    assert!(state_holds(&host, "first edit") && state_holds(&host, "second edit"));
}

#[test]
fn a_changed_mode_kind_or_absence_is_drift() {
    let role = "files: {/etc/a: {content: a, mode: 0640}, /etc/b: {content: b}, /etc/c: {link: a}, /etc/d: {absent: true}}\n\
                dirs: {/srv/e: {mode: 0750}}";
    let (_fleet, host) = site(&[
        ("roles/web/init.yml", role),
        ("roles/web/root/opt/deep/f", "f"),
    ]);
    host.switch();
    let expected = snapshot(&host);
    let edits: [&dyn Fn(); 6] = [
        &|| _ = host.root.chmod("etc/a", 0o666),
        &|| _ = host.root.remove("etc/b").symlink("etc/b", "a"),
        &|| _ = host.root.remove("etc/c").symlink("etc/c", "b"),
        &|| _ = host.root.write("etc/d", ""),
        &|| _ = host.root.chmod("srv/e", 0o777),
        &|| _ = host.root.remove("opt"),
    ];
    for edit in edits {
        host.switch().says("up to date");
        edit();
        let edited = snapshot(&host);
        host.fetch(&["verify"]).fails().says("drift");
        assert_eq!(snapshot(&host), edited);
        host.switch().says("drift");
        assert_eq!(snapshot(&host), expected);
    }
}

#[test]
fn a_damaged_store_is_found_and_mended_from_the_mirror() {
    let (fleet, host) = site(&[(CONFIG, "1")]);
    host.switch();
    let damage = |from_end: usize| {
        for pack in stored_packs(&host) {
            let mut bytes = std::fs::read(&pack).unwrap();
            let at = bytes.len().saturating_sub(from_end);
            bytes[at] ^= 0xff;
            std::fs::write(pack, bytes).unwrap();
        }
    };
    for from_end in [9, usize::MAX] {
        damage(from_end);
        host.fetch(&["verify"]).fails().says("damaged");
        host.switch().says("getting it again");
        host.fetch(&["verify"]).ok();
    }
    publish(&fleet, &[(CONFIG, "2")]);
    host.switch();
    damage(9);
    with_mirror_down(&fleet, || host.fetch(&["rollback"]).fails().says("damaged"));
    assert_eq!(host.root.read("etc/app.conf"), "2");
    host.fetch(&["rollback"]).ok();
    assert_eq!(host.root.read("etc/app.conf"), "1");
    host.fetch(&["switch", "--force"]).ok();
    host.fetch(&["verify"]).ok();
}

#[test]
fn force_mends_the_packs_of_earlier_generations_too() {
    let (fleet, host) = site(&[(CONFIG, "1")]);
    host.switch();
    publish(&fleet, &[(CONFIG, "2")]);
    host.switch();
    stored_packs(&host)
        .iter()
        .for_each(|pack| std::fs::write(pack, "garbage").unwrap());
    host.fetch(&["switch", "--force"]).ok();
    host.fetch(&["verify"]).ok();
}

#[test]
fn the_cache_can_be_lost_or_torn() {
    let (_fleet, host) = site(&[(CONFIG, "1")]);
    host.switch();
    for name in ["stamps", "offer", "report.json"] {
        host.root
            .write(&format!("var/lib/imprint/cache/{name}"), "torn");
    }
    host.switch().says("up to date");
    host.root.remove("var/lib/imprint/cache");
    host.switch().says("up to date");
}

#[test]
fn a_file_in_place_of_the_cache_is_cleared_away() {
    let (_fleet, host) = site(&[("common/root/etc/motd", "ours")]);
    host.switch();
    host.root.remove("var/lib/imprint/cache");
    host.root
        .write("var/lib/imprint/cache", "")
        .write("etc/motd", "drift");
    host.switch();
    assert_eq!(host.root.read("etc/motd"), "ours");
}

#[test]
fn a_damaged_state_file_is_named_and_the_host_goes_on_without_it() {
    for name in ["state.json", "manifest", "trust.json"] {
        let (fleet, host) = site(&[(CONFIG, "1")]);
        host.switch();
        publish(&fleet, &[(CONFIG, "2")]);
        let path = format!("var/lib/imprint/{name}");
        host.root.write(&path, "junk");
        host.fetch(&["switch"])
            .fails()
            .says(&format!("{name} is damaged; restore it"));
        assert_eq!(host.root.read("etc/app.conf"), "1");
        host.root.remove(&path);
        host.switch().says("generation 2");
        assert_eq!(host.root.read("etc/app.conf"), "2");
        host.fetch(&["rollback", "1"]).ok();
        assert_eq!(host.root.read("etc/app.conf"), "1");
    }
}
