//! Big files, and clocks that are wrong.

use crate::support::*;
use imprint_tests::Run;
use std::io::Write;
use std::process::Command;

#[test]
#[ignore = "needs GNU time and 5 GB of disk"]
fn a_gigabyte_file_is_switched_to_saved_and_restored_in_under_100_mb() {
    let (fleet, host) = site_with(&[("roles/web/root/srv/big", "")], |fleet| {
        let mut file = std::fs::File::create(fleet.site.join("roles/web/root/srv/big")).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut block = vec![0; 1 << 20];
        random.fill(&mut block);
        for number in 0..1024_u32 {
            block
                .iter_mut()
                .step_by(16)
                .for_each(|byte| *byte = byte.wrapping_add(random.u8(..)) ^ number as u8);
            file.write_all(&block).unwrap();
        }
    });
    let is_within_limit = |args: &[&str]| {
        let run = under(&["/usr/bin/time", "-f", "%M"], &host, args).ok();
        let kilobytes: u64 = run.stderr.lines().last().unwrap().parse().unwrap();
        println!("fetch {}: {kilobytes} KB", args.join(" "));
        assert!(kilobytes < 100_000);
    };
    is_within_limit(&["switch"]);
    std::fs::File::options()
        .append(true)
        .open(host.root.join("srv/big"))
        .unwrap()
        .write_all(b"edit")
        .unwrap();
    is_within_limit(&["switch"]);
    Run::of(
        Command::new("cmp")
            .arg(fleet.site.join("roles/web/root/srv/big"))
            .arg(host.root.join("srv/big")),
    )
    .ok();
}

#[test]
#[ignore = "needs faketime"]
fn a_wrong_clock_never_wedges_a_host() {
    let motd = "roles/web/root/etc/motd";
    let (fleet, host) = site(&[(motd, "1")]);
    let at = |shift: &str, args: &[&str]| {
        under(
            &["env", "NO_FAKE_STAT=1", "faketime", "-f", shift],
            &host,
            args,
        )
    };
    at("-20y", &["switch"]).ok();
    publish(&fleet, &[(motd, "2")]);
    host.root.write("etc/motd", "drift");
    at("+20y", &["switch"])
        .fails()
        .says("check this machine's clock");
    assert_eq!(host.root.read("etc/motd"), "1");
    host.switch();
    at("+20y", &["rollback"]).ok();
    assert_eq!(host.root.read("etc/motd"), "1");
}
