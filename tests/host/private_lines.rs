//! Lines that the host wrote beside a part while the file was private.

use crate::support::*;
use imprint_tests::{Fleet, Host};

const FILE: &str = "etc/app";
const OPEN_PART: &str = "{append: true, content: open}";
const PRIVATE_PART: &str = "{append: true, content: password hunter2, mode: '0600'}";
const WHOLE: &str = "{content: whole, mode: '0644'}";

/// A host whose own file anybody may read.
fn host() -> (Fleet, Host) {
    let (fleet, host) = site(&[]);
    host.root.write(FILE, "own\n").chmod(FILE, 0o644);
    (fleet, host)
}

/// Switches to this declaration of the file, or to none.
fn declare(fleet: &Fleet, host: &Host, fields: &str) -> imprint_tests::Run {
    let role = match fields {
        "" => String::new(),
        fields => format!("files: {{/{FILE}: {fields}}}"),
    };
    publish(fleet, &[("roles/web/init.yml", &role)]);
    host.switch()
}

fn write_a_line(host: &Host) {
    let text = format!("# was hunter2\n{}", host.root.read(FILE));
    host.root.write(FILE, text);
}

#[test]
fn they_stay_private_whichever_way_the_part_goes() {
    for polls in [false, true] {
        for way in [
            &[""][..],
            &["0"],
            &["1"],
            &[WHOLE, ""],
            &[WHOLE, OPEN_PART],
            &[WHOLE, "1", "0"],
        ] {
            let (fleet, host) = host();
            declare(&fleet, &host, OPEN_PART);
            declare(&fleet, &host, PRIVATE_PART);
            write_a_line(&host);
            if polls {
                host.switch();
            }
            let mut said = String::new();
            for step in way {
                said += &match step.parse::<u64>() {
                    Ok(_) => host.fetch(&["rollback", step]).ok().output(),
                    Err(_) => declare(&fleet, &host, step).output(),
                };
            }
            assert!(
                host.root.read(FILE).starts_with("# was hunter2\nown\n"),
                "{way:?}"
            );
            assert_eq!(host.root.mode(FILE), 0o600, "{way:?}");
            assert!(said.contains("keeps mode 0600"), "{way:?}: {said}");
        }
    }
}

#[test]
fn a_kept_private_file_stays_private_under_a_later_part() {
    let (fleet, host) = host();
    for fields in [
        "{content: hunter2, mode: '0600', keep: true}",
        "",
        OPEN_PART,
        "",
    ] {
        declare(&fleet, &host, fields);
    }
    assert_eq!(
        (host.root.read(FILE), host.root.mode(FILE)),
        ("hunter2".into(), 0o600)
    );
}

#[test]
fn the_old_mode_comes_back_if_no_line_was_private() {
    let (fleet, host) = host();
    declare(&fleet, &host, OPEN_PART);
    write_a_line(&host);
    declare(&fleet, &host, PRIVATE_PART);
    // An edit of the part is undone, and so leaves nothing to hide.
    let edited = host
        .root
        .read(FILE)
        .replace("password hunter2", "password other");
    host.root.write(FILE, edited);
    host.switch().says("saved as");
    for generation in ["1", "0"] {
        host.fetch(&["rollback", generation])
            .ok()
            .never_says("keeps mode");
        assert_eq!(host.root.mode(FILE), 0o644);
    }
}

#[test]
fn the_site_or_the_host_may_open_the_file_on_purpose() {
    for by_hand in [false, true] {
        let (fleet, host) = host();
        declare(&fleet, &host, PRIVATE_PART);
        write_a_line(&host);
        if by_hand {
            declare(&fleet, &host, OPEN_PART);
            host.root.chmod(FILE, 0o644);
        } else {
            declare(&fleet, &host, "{append: true, content: open, mode: '0644'}");
        }
        declare(&fleet, &host, "").never_says("keeps mode");
        assert_eq!(host.root.mode(FILE), 0o644);
    }
}
