//! Releases that are properly signed, but that no builder would make.

use crate::support::snapshot;
use imprint_format::bundle::{Bundle, Delivery, Scope, Settings};
use imprint_format::compress::{Framing, compress};
use imprint_format::entry::{Entry, EntryKind, Script};
use imprint_format::envelope::Signed;
use imprint_format::head::{Head, HeadFile};
use imprint_format::keys::{KeySet, SigningKey};
use imprint_format::pack::{MAX_PACK_BYTES, Pack};
use imprint_format::release::Release;
use imprint_format::seal::{Key, Kind, Sealer};
use imprint_format::token::Token;
use imprint_format::{PackId, Trust};
use imprint_tests::{Fleet, Run};

/// Offers a host one pack, in a bundle that names `bundle_host`, and expects a refusal.
#[track_caller]
fn is_refused(tar: &[u8], bundle_host: &str, cause: &str) {
    let fleet = Fleet::bare();
    let signer = SigningKey::from_seed(&Key::from_bytes([1; 32]));
    let sealer = Sealer::new("test", Key::from_bytes([2; 32]));
    let key = sealer.host_key("web1", 0);
    let id = PackId::of(tar);
    let (whole, pack) = sealer.seal_shared(Kind::Pack, compress(tar));
    let settings: Settings =
        serde_json::from_str(r#"{"poll_every": 1, "poll_splay": 1, "script_timeout": 9}"#).unwrap();
    let scopes = vec![Scope {
        packs: vec![id],
        ..Scope::default()
    }];
    let bundle = Bundle {
        fleet: "test".into(),
        host: bundle_host.into(),
        os: None,
        settings,
        scopes,
    };
    let bundle = bundle
        .encode(&key)
        .seal(
            "test",
            &key,
            &[(
                id,
                Delivery {
                    whole,
                    slot: 0,
                    patch: None,
                },
            )]
            .into(),
            Framing::Compressed,
        )
        .unwrap();
    let release = Release::new(
        vec![(key.locator(), bundle.link())],
        pack.link(),
        pack.link(),
    )
    .0
    .to_object();
    let keys = serde_json::json!({"fleet": "test", "version": 1, "signers": [signer.public()], "threshold": 1});
    let trust = Trust::new(
        &Signed::new(serde_json::from_value::<KeySet>(keys).unwrap()),
        1,
    );
    let keys = trust.keys_link;
    let releases = [(1, release.link())].into();
    let mut head = Signed::new(Head {
        fleet: "test".into(),
        serial: 1,
        created: 0,
        expires: 1 << 40,
        keys_version: 1,
        keys,
        releases,
        made_from: Vec::new(),
    });
    head.sign(&signer);
    fleet.mirror.write(
        "head",
        HeadFile {
            head,
            renewal: None,
        }
        .to_bytes(),
    );
    for object in [pack, bundle, release] {
        fleet.mirror.write(&object.link().path(), object.bytes());
    }

    let host = fleet.blank_host();
    let token = Token {
        mirrors: vec![fleet.mirror_url()],
        host: "web1".into(),
        key,
        trust,
        checkin: None,
    };
    Run::with_input(&mut host.command(&["enroll"]), token.encode()).ok();
    host.root
        .symlink("state", "var/lib/imprint")
        .write("etc/shadow", "");
    let before = snapshot(&host);
    host.fetch(&["switch"]).fails().says(cause);
    assert_eq!(snapshot(&host), before);
    assert!(!fleet.scratch.has("x"));
}

fn pack_of(entries: &[(&str, EntryKind)]) -> Vec<u8> {
    let entries: Vec<Entry> = entries
        .iter()
        .map(|(path, kind)| Entry::new(path.parse().unwrap(), kind.clone()))
        .collect();
    Pack::new(
        &entries
            .iter()
            .map(|entry| (entry, &b"x"[..]))
            .collect::<Vec<_>>(),
        &[],
    )
    .tar()
    .to_vec()
}

/// Changes the pack's index, which no checksum of the tar covers.
fn forged(tar: &[u8], honest: &str, forged: &str) -> Vec<u8> {
    let tar = String::from_utf8(tar.to_vec()).unwrap();
    assert!(tar.contains(honest) && honest.len() == forged.len());
    tar.replace(honest, forged).into_bytes()
}

#[test]
fn a_path_that_climbs_out() {
    is_refused(
        &forged(
            &pack_of(&[("/aa/x", EntryKind::File)]),
            "\"/aa/x",
            "\"/../x",
        ),
        "web1",
        "`..`",
    );
}

#[test]
fn a_script_with_an_absolute_or_climbing_name() {
    let script = Script {
        layer: "common".into(),
        name: "aa/x".into(),
        secret: false,
        pieces: Vec::new(),
    };
    let pack = Pack::new(&[], &[(&script, b"x")]);
    is_refused(
        &forged(pack.tar(), "\"aa/x", "\"/a/x"),
        "web1",
        "empty part",
    );
    is_refused(&forged(pack.tar(), "\"aa/x", "\"../x"), "web1", "`..`");
}

#[test]
fn a_file_below_a_link_of_the_same_pack() {
    is_refused(
        &pack_of(&[
            ("/up", EntryKind::Symlink("..".into())),
            ("/up/x", EntryKind::File),
        ]),
        "web1",
        "lies below /up",
    );
}

#[test]
fn an_oversized_expansion() {
    is_refused(
        &vec![0; MAX_PACK_BYTES as usize + 1],
        "web1",
        "larger than the limit",
    );
}

#[test]
fn a_path_that_is_listed_twice() {
    is_refused(
        &pack_of(&[("/x", EntryKind::File), ("/x", EntryKind::Directory)]),
        "web1",
        "twice",
    );
}

#[test]
fn another_hosts_bundle() {
    is_refused(
        &pack_of(&[("/x", EntryKind::File)]),
        "db1",
        "the bundle is for host db1",
    );
}

#[test]
fn a_claim_on_imprints_own_files_or_the_accounts() {
    for (path, kind) in [
        ("/var/lib/imprint/trust.json", EntryKind::File),
        ("/state/trust.json", EntryKind::File),
        ("/var/lib", EntryKind::AtomicDirectory),
        ("/var", EntryKind::Absent),
        ("/etc/imprint/token", EntryKind::File),
    ] {
        is_refused(&pack_of(&[(path, kind)]), "web1", "its own files");
    }
    is_refused(
        &pack_of(&[("/etc/shadow", EntryKind::Absent)]),
        "web1",
        "holds the accounts",
    );
}
