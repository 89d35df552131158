use crate::server::private_key;
use crate::support::{MOTD, Scenario, fleet_of, let_check, motd_after_switch};
use imprint_format::envelope::Signed;
use imprint_format::head::{Head, HeadPosition};
use imprint_format::keys::SigningKey;
use imprint_format::release::Release;
use imprint_format::seal::Sealer;
use imprint_format::{Link, Object};
use imprint_tests::{Fleet, Run};

/// Any two of `site.key`, `second.key` and `third.key`.
fn two_of_three() -> Fleet {
    let fleet = fleet_of(1);
    fleet
        .imprint(&["keys", "add", "signer", "second", "--to", "second.key"])
        .ok();
    fleet
        .imprint(&["keys", "add", "signer", "third", "--to", "third.key"])
        .ok();
    fleet
        .imprint(&["keys", "threshold", "4"])
        .fails()
        .says("3 signer(s)");
    fleet.imprint(&["keys", "threshold", "2"]).exits(3);
    fleet
        .imprint(&["keys", "sign"])
        .fails()
        .says("other signers");
    fleet.with_key("second.key", &["keys", "sign"]).ok();
    let_check(&fleet, "second.key");
    fleet
}

fn second_signs(fleet: &Fleet, args: &[&str]) -> Run {
    fleet.with_key(
        "second.key",
        &[&["sign", "--mirror", "mirror"], args].concat(),
    )
}

/// Runs a command that publishes, and returns the digest of its proposal.
#[track_caller]
fn propose(fleet: &Fleet, args: &[&str]) -> String {
    let run = fleet.on_mirror(&[args, &["--json"]].concat()).exits(3);
    run.json()["proposal"].as_str().unwrap().to_owned()
}

/// Has the first signer sign another head in place of the proposed one.
fn alter_proposal(fleet: &Fleet, honest: &str, change: &dyn Fn(&mut Head)) {
    let (first_line, head) = honest.split_once('\n').unwrap();
    let head = Signed::<Head>::parse(head.as_bytes()).unwrap();
    let mut head = head.unverified().clone();
    change(&mut head);
    let mut head = Signed::new(head);
    head.sign(&SigningKey::from_seed(&private_key(fleet, "signer")));
    let altered = format!("{first_line}\n{head}");
    fleet.mirror.write("proposal", altered);
}

#[test]
fn a_release_waits_for_a_second_signer() {
    let fleet = two_of_three();
    let host = fleet.enroll("web1");
    let_check(&fleet, "third.key");
    fleet.on_mirror(&["build"]).exits(3).says("imprint sign");
    fleet.on_mirror(&["sign"]).exits(3);
    host.fetch(&["switch"]).fails();
    fleet
        .with_key("third.key", &["sign", "--mirror", "mirror"])
        .ok();
    assert_eq!(motd_after_switch(&host), "one");

    fleet.site.write(MOTD, "two\n");
    fleet.on_mirror(&["build"]).exits(3);
    fleet.on_mirror(&["gc", "--keep", "1"]).ok();
    assert_eq!(motd_after_switch(&host), "one");
    let proposal = fleet.mirror.read("proposal");
    fleet
        .with_key("second.key", &["sign", "1", "--mirror", "mirror"])
        .fails()
        .says("has the serial");
    fleet
        .with_key("second.key", &["sign", "--mirror", "mirror"])
        .ok();
    assert_eq!(motd_after_switch(&host), "two");

    fleet.mirror.write("proposal", proposal);
    fleet
        .with_key("third.key", &["sign", "--mirror", "mirror"])
        .fails()
        .says("no release waits");
}

#[test]
fn a_cosigner_can_check_a_proposal_against_its_own_checkout() {
    let fleet = two_of_three();
    fleet.on_mirror(&["build"]).exits(3);
    let check = || fleet.with_key("second.key", &["sign", "--check", "--mirror", "mirror"]);

    fleet.site.write(MOTD, "reviewed\n");
    check().fails().says("does not give the same for web1");
    second_signs(&fleet, &[]).fails().says("for web1");
    fleet.site.write(MOTD, "one\n");
    let proposal = fleet.mirror.read("proposal");
    fleet
        .mirror
        .write("proposal", proposal.replace("\"serial\":", "\"serial\":1"));
    check().fails().says("no signer");
    fleet.mirror.write("proposal", proposal);
    check().ok().says("published");
}

#[test]
fn one_signer_of_two_cannot_change_the_keys() {
    let fleet = two_of_three();
    fleet.imprint(&["keys", "threshold", "1"]).exits(3);
    fleet.on_mirror(&["build"]).exits(3).says("not in force");
    assert!(!fleet.mirror.has("head"));
}

#[test]
fn signing_blind_takes_a_flag_and_the_digest() {
    let fleet = two_of_three();
    let third = |args: &[&str]| {
        let args = [&["sign", "--mirror", "mirror"], args].concat();
        fleet.with_key("third.key", &args)
    };
    let agreed = propose(&fleet, &["build"]);
    third(&[]).fails().says("--blind");
    third(&[&agreed]).fails().says("--blind");
    third(&["--blind"]).exits(2);

    fleet.site.write(MOTD, "swapped\n");
    let swapped = fleet.on_mirror(&["build", "--json"]).exits(3).json();
    for name in [agreed, swapped["serial"].to_string()] {
        third(&["--blind", &name]).fails().says("not the digest");
    }
    assert!(!fleet.mirror.has("head"));
    third(&["--blind", swapped["proposal"].as_str().unwrap()]).ok();
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "swapped");
}

#[test]
fn a_cosigner_refuses_a_head_or_index_that_it_would_not_write() {
    let fleet = two_of_three();
    propose(&fleet, &["build"]);
    let honest = fleet.mirror.read("proposal");
    let object = |link: &Link| Object::new(fleet.mirror.files().remove(&link.path()).unwrap());
    let add_row = |head: &mut Head| {
        let release = Release::parse(&object(&head.releases[&1])).unwrap();
        let sealer = Sealer::new("test", private_key(&fleet, "sealing"));
        let [own, stranger] = ["web1", "stranger"].map(|it| sealer.host_key(it, 0).locator());
        let no_shard = |_: &Link| -> Result<Object, imprint_format::FormatError> { unreachable!() };
        let bundle = release.find(&own, no_shard).unwrap().unwrap();
        let rows = vec![(own, bundle), (stranger, bundle)];
        let (release, _) = Release::new(rows, release.ledger, release.roster);
        let release = release.to_object();
        fleet.mirror.write(&release.link().path(), release.bytes());
        head.releases.insert(1, release.link());
    };
    let postdate = |head: &mut Head| {
        head.created += 86_400;
        head.expires += 86_400;
    };
    let position = HeadPosition {
        keys_version: 1,
        serial: 1,
    };
    type Change<'a> = &'a dyn Fn(&mut Head);
    let changes: [(Change<'_>, &str); 7] = [
        (&add_row, "index holds something other"),
        (&|head| head.expires += 1, "`expires`"),
        (&|head| head.expires -= 1, "`expires`"),
        (&postdate, "in the future"),
        (&|head| head.serial = u64::MAX, "in the future"),
        (
            &|head| head.releases.extend([(2, head.keys)]),
            "would write",
        ),
        (&|head| head.made_from.push(position), "made from"),
    ];
    for (change, why) in changes {
        alter_proposal(&fleet, &honest, change);
        second_signs(&fleet, &[]).fails().says(why);
    }
    alter_proposal(&fleet, &honest, &|_| ());
    second_signs(&fleet, &[]).ok();
}

#[test]
fn a_cosigner_agrees_to_a_revocation_by_its_own_keys_yml() {
    let fleet = two_of_three();
    let before = fleet.site.read("keys.yml");
    propose(&fleet, &["build"]);
    let revoking = format!("{before}revoked: {{web1: 1}}\n");
    fleet.site.write("keys.yml", &revoking);
    second_signs(&fleet, &[]).fails().says("revoke web1");
    fleet.site.write("keys.yml", &before);
    second_signs(&fleet, &[]).ok();
    let stolen = fleet.enroll("web1");

    fleet.on_mirror(&["revoke", "web1"]).exits(3);
    let honest = fleet.mirror.read("proposal");
    fleet.site.write("keys.yml", &before);
    second_signs(&fleet, &[]).fails().says("revoke web1");
    fleet.site.write("keys.yml", revoking);
    alter_proposal(&fleet, &honest, &|head| head.made_from.clear());
    second_signs(&fleet, &[]).fails().says("made from");
    fleet.mirror.write("proposal", honest);
    second_signs(&fleet, &[]).ok().says("revoke web1");
    stolen.fetch(&["switch"]).fails();
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "one");
}

#[test]
fn a_cosigner_takes_hosts_back_only_when_asked_for_that_proposal() {
    let fleet = two_of_three();
    for text in ["one\n", "two\n"] {
        fleet.site.write(MOTD, text);
        propose(&fleet, &["build"]);
        second_signs(&fleet, &[]).ok();
    }
    let revert = propose(&fleet, &["revert"]);
    second_signs(&fleet, &[]).fails().says("takes hosts back");
    second_signs(&fleet, &[&revert]).ok().says("revert to");
    assert_eq!(motd_after_switch(&fleet.enroll("web1")), "one");
}

#[test]
fn an_urgent_release_is_signed_only_by_its_digest() {
    let fleet = two_of_three();
    let window = "window: 02:00-05:00 UTC\nswitch: in_window";
    fleet.site.write("common/init.yml", window);
    let digest = propose(&fleet, &["build", "--urgent"]);
    second_signs(&fleet, &[]).fails().says("urgent for web1");
    second_signs(&fleet, &[&digest]).ok();

    // A later release repeats the mark, which needs no new consent.
    fleet.site.write(MOTD, "two\n");
    propose(&fleet, &["build"]);
    second_signs(&fleet, &[]).ok();
}
