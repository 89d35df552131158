//! What users stored under format 1 must open in every later release.

use crate::inspect::object;
use imprint_format::bundle::{OpenBundle, PatchBody};
use imprint_format::head::HeadFile;
use imprint_format::pack::Pack;
use imprint_format::release::Release;
use imprint_format::seal::Kind;
use imprint_format::token::Token;
use imprint_format::{PackId, Refusal};
use imprint_tests::{Fleet, Run, Tree, repository};
use serde_json::Value;
use std::process::Command;

fn vectors() -> Tree {
    Tree::new(repository().join("tests/vectors/format1"))
}

fn mirror() -> Tree {
    Tree::new(vectors().join("mirror"))
}

fn open(token: &str, head: &str, now: u64) -> Result<Option<OpenBundle>, Refusal> {
    let token = Token::parse(&vectors().read(&format!("tokens/{token}")))?;
    let head = HeadFile::parse(vectors().read(&format!("heads/{head}")).as_bytes())?;
    let head = token.trust.accept(&head, |link| object(&mirror(), link))?;
    head.check_fresh(now)?;
    let link = Release::parse(&object(&mirror(), &head.release()?)?)?
        .find(&token.key.locator(), |link| object(&mirror(), link))?;
    link.map(|link| {
        Ok(OpenBundle::open(
            object(&mirror(), &link)?,
            token.fleet(),
            &token.host,
            &token.key,
        )?)
    })
    .transpose()
}

fn pack(bundle: &OpenBundle, id: &PackId) -> Pack {
    let whole = &bundle.deliveries[id].whole;
    Pack::decompress(
        *id,
        &whole
            .key
            .open(
                Kind::Pack,
                "vectors",
                object(&mirror(), &whole.link).unwrap(),
            )
            .unwrap(),
    )
    .unwrap()
}

#[test]
fn each_case_has_its_outcome() {
    let cases: Vec<Value> = serde_json::from_str(&vectors().read("cases.json")).unwrap();
    assert!(cases.len() > 10);
    for case in cases {
        let outcome = match open(
            case["token"].as_str().unwrap(),
            case["head"].as_str().unwrap(),
            case["now"].as_u64().unwrap(),
        ) {
            Ok(Some(bundle)) => bundle.id.to_string(),
            Ok(None) => "not-in-release".into(),
            Err(Refusal::OtherFleet { .. }) => "fleet".into(),
            Err(Refusal::OldKeys { .. } | Refusal::ForeignKeys) => "keys".into(),
            Err(Refusal::TooFewSigners { .. }) => "signature".into(),
            Err(
                Refusal::OldSerial { .. } | Refusal::SerialReused(_) | Refusal::MadeFromOld { .. },
            ) => "serial".into(),
            Err(Refusal::Expired { .. }) => "expired".into(),
            Err(Refusal::Format(_) | Refusal::UnknownFormat) => "format".into(),
        };
        assert_eq!(
            *case.get("bundle").unwrap_or(&case["refused"]),
            outcome,
            "{case}"
        );
    }
}

#[test]
fn a_stored_patch_gives_its_pack() {
    let [first, second] = ["first", "second"].map(|head| open("first", head, 0).unwrap().unwrap());
    let (id, patch) = second
        .deliveries
        .iter()
        .find_map(|(id, delivery)| Some((id, delivery.patch.as_ref()?)))
        .unwrap();
    let PatchBody::Inline(frame) = &patch.body else {
        panic!("a small patch is inline")
    };
    assert_eq!(
        pack(&first, &patch.from).patched(*id, frame).unwrap().tar(),
        pack(&second, id).tar()
    );
}

#[test]
fn a_stored_site_key_mirror_and_host_carry_on() {
    let fleet = Fleet::bare();
    fleet.site.copy_from(&vectors().join("site"));
    fleet.mirror.copy_from(mirror().path());
    fleet
        .scratch
        .write("site.key", vectors().read("key"))
        .chmod("site.key", 0o600);
    let host = fleet.blank_host();
    Run::of(
        Command::new("tar")
            .arg("-C")
            .arg(host.root.path())
            .arg("-xpzf")
            .arg(vectors().join("host.tar.gz")),
    )
    .ok();
    host.fetch(&["verify"]).ok();
    host.fetch(&["rollback"]).ok();
    assert!(!host.root.read("etc/lines").contains("one more"));

    assert_eq!(
        fleet
            .imprint(&["log", "--mirror", fleet.mirror.as_str()])
            .ok()
            .stdout
            .matches("web1")
            .count(),
        2
    );
    fleet.site.write("hosts/web1.yml", "");
    fleet.build().says("1 changed (web1)");
    fleet
        .imprint(&[
            "export",
            "web1",
            "--mirror",
            fleet.mirror.as_str(),
            "--to",
            "exported",
        ])
        .ok();
    host.fetch(&["switch", "--from", "exported"]).ok();
    assert!(host.root.has("uninstalled") && !host.root.has("opt/big"));
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(host.root.read("etc/motd"), "before imprint\n");
}
