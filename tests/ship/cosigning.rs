use crate::support::{MOTD, Scenario, fleet_of, motd_after_switch};
use imprint_tests::Fleet;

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
    fleet
}

#[test]
fn a_release_waits_for_a_second_signer() {
    let fleet = two_of_three();
    let host = fleet.enroll("web1");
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
    let sealing = fleet.imprint(&["keys", "export", "sealing"]).ok().stdout;
    fleet
        .scratch
        .write("second.key", fleet.scratch.read("second.key") + &sealing);
    fleet.on_mirror(&["build"]).exits(3);
    let check = || fleet.with_key("second.key", &["sign", "--check", "--mirror", "mirror"]);

    fleet.site.write(MOTD, "reviewed\n");
    check().fails().says("does not give the same for web1");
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
