//! The rules that the stored test vectors do not reach.

use imprint_format::checkin::{CheckinReader, Report};
use imprint_format::compress::{Framing, compress, decompress};
use imprint_format::envelope::{Signed, Statement};
use imprint_format::head::{Head, HeadFile, Renewal};
use imprint_format::keys::{KeySet, SigningKey};
use imprint_format::release::Release;
use imprint_format::seal::{Key, Kind, Sealer};
use imprint_format::{
    Digest, FormatError, HostPath, Link, Locator, Object, Refusal, Trust, TrustedHead,
};

fn key(number: u8) -> SigningKey {
    SigningKey::from_seed(&Key::from_bytes([number; 32]))
}

fn signed<T: Statement>(statement: T, by: &[u8]) -> Signed<T> {
    let mut signed = Signed::new(statement);
    by.iter().for_each(|number| signed.sign(&key(*number)));
    signed
}

const REFRESHER: u8 = 8;
const RECOVERY: u8 = 9;

/// Two of `signers` are needed.
fn key_set(previous: Option<&Signed<KeySet>>, signers: [u8; 3], by: &[u8]) -> Signed<KeySet> {
    let set = KeySet {
        fleet: "f".into(),
        version: previous.map_or(1, |it| it.unverified().version + 1),
        previous: previous.map(|it| it.to_object().link()),
        signers: signers.map(|number| key(number).public()).into(),
        threshold: 2.try_into().unwrap(),
        refreshers: vec![key(REFRESHER).public()],
        recovery: vec![key(RECOVERY).public()],
    };
    signed(set, by)
}

fn head(keys: &Signed<KeySet>, serial: u64, expires: u64, by: &[u8]) -> HeadFile {
    let (keys_version, keys) = (keys.unverified().version, keys.to_object().link());
    let head = Head {
        fleet: "f".into(),
        serial,
        created: 0,
        expires,
        keys_version,
        keys,
        releases: [(1, keys)].into(),
        made_from: Vec::new(),
    };
    HeadFile {
        head: signed(head, by),
        renewal: None,
    }
}

fn accept(
    trust: &Trust,
    file: &HeadFile,
    sets: &[&Signed<KeySet>],
) -> Result<TrustedHead, Refusal> {
    let find = |link: &Link| {
        sets.iter()
            .map(|set| set.to_object())
            .find(|it| it.link() == *link)
            .ok_or(Refusal::ForeignKeys)
    };
    trust.accept(&HeadFile::parse(&file.to_bytes())?, find)
}

#[test]
fn only_distinct_signers_count() {
    let keys = key_set(None, [1, 2, 3], &[1, 2]);
    let trust = Trust::new(&keys, 0);
    assert!(accept(&trust, &head(&keys, 1, 9, &[1, 3]), &[]).is_ok());
    let too_few = Refusal::TooFewSigners {
        what: "head",
        valid: 1,
        needed: 2,
    };
    assert_eq!(
        accept(
            &trust,
            &head(&keys, 1, 9, &[1, 4, REFRESHER, RECOVERY]),
            &[]
        )
        .unwrap_err(),
        too_few
    );
    let once = String::from_utf8(head(&keys, 1, 9, &[1]).to_bytes()).unwrap();
    let twice = format!("{once}{}\n", once.lines().last().unwrap());
    assert_eq!(
        accept(&trust, &HeadFile::parse(twice.as_bytes()).unwrap(), &[]).unwrap_err(),
        too_few
    );
}

#[test]
fn a_serial_is_never_taken_twice_with_other_content() {
    let keys = key_set(None, [1, 2, 3], &[1, 2]);
    let seen = accept(&Trust::new(&keys, 0), &head(&keys, 5, 9, &[1, 2]), &[]).unwrap();
    assert!(accept(seen.trust(), &head(&keys, 5, 9, &[2, 3]), &[]).is_ok());
    assert_eq!(
        accept(seen.trust(), &head(&keys, 5, 10, &[1, 2]), &[]).unwrap_err(),
        Refusal::SerialReused(5)
    );
}

#[test]
fn new_keys_need_the_old_signers_or_a_recovery_key_and_their_own() {
    let old = key_set(None, [1, 2, 3], &[1, 2]);
    let follows = |by: &[u8]| {
        let new = key_set(Some(&old), [4, 5, 6], by);
        accept(&Trust::new(&old, 100), &head(&new, 1, 9, &[4, 5]), &[&new]).is_ok()
    };
    assert!(follows(&[1, 2, 4, 5]) && follows(&[RECOVERY, 4, 5]));
    assert!(
        !follows(&[1, 4, 5])
            && !follows(&[1, 2, 4])
            && !follows(&[REFRESHER, 4, 5])
            && !follows(&[RECOVERY])
    );
}

#[test]
fn only_a_refresher_or_a_signer_can_renew() {
    let keys = key_set(None, [1, 2, 3], &[1, 2]);
    let expiry = |by: u8| {
        let mut file = head(&keys, 1, 9, &[1, 2]);
        file.renewal = Some(signed(
            Renewal {
                head: file.head.digest(),
                expires: 99,
                source: Default::default(),
            },
            &[by],
        ));
        accept(&Trust::new(&keys, 0), &file, &[]).unwrap().expires()
    };
    assert_eq!([REFRESHER, 1, RECOVERY, 4].map(expiry), [99, 99, 9, 9]);
}

#[test]
fn a_sealed_object_opens_only_as_its_kind_in_its_fleet() {
    let key = Key::from_bytes([1; 32]);
    let sealed = key.seal(Kind::Pack, "f", b"text".into());
    assert_eq!(key.open(Kind::Pack, "f", sealed.clone()).unwrap(), b"text");
    assert!(
        key.open(Kind::Patch, "f", sealed.clone()).is_err()
            && key.open(Kind::Pack, "g", sealed).is_err()
    );
}

#[test]
fn whoever_can_read_a_hosts_reports_cannot_write_them() {
    let host = Sealer::new("f", Key::from_bytes([1; 32])).host_key("h", 0);
    let reader = CheckinReader::of(&host);
    let sealed = Report {
        generation: 1,
        ..Report::default()
    }
    .seal("f", &host)
    .unwrap();
    assert_eq!(reader.open("f", sealed.clone()).unwrap().generation, 1);
    let mut plain = reader
        .key
        .open(Kind::Checkin, "f", Object::new(sealed))
        .unwrap();
    let digit = plain.iter().rposition(|byte| *byte == b'1').unwrap();
    plain[digit] = b'2';
    assert!(
        reader
            .open("f", reader.key.seal(Kind::Checkin, "f", plain).into_bytes())
            .is_err()
    );
}

#[test]
fn every_host_is_found_in_an_index_of_any_size() {
    for size in [0u32, 1, 32, 33, 2000] {
        let row = |number: u32| {
            let object = Object::new(number.to_be_bytes().into());
            (
                Locator(*Digest::of(object.bytes()).0.first_chunk().unwrap()),
                object.link(),
            )
        };
        let (release, shards) = Release::new((0..size).map(row).collect(), row(0).1, row(0).1);
        let release = Release::parse(&release.to_object()).unwrap();
        let shard = |link: &Link| {
            Ok::<_, FormatError>(shards.iter().find(|it| it.link() == *link).unwrap().clone())
        };
        for number in 0..=size {
            assert_eq!(
                release.find(&row(number).0, shard).unwrap(),
                (number < size).then_some(row(number).1)
            );
        }
    }
}

#[test]
fn an_expansion_past_its_limit_is_refused() {
    let frame = compress(&[0; 1000]);
    assert_eq!(decompress("pack", &frame, 1000).unwrap().len(), 1000);
    assert_eq!(
        decompress("pack", &frame, 999),
        Err(FormatError::TooLarge {
            what: "pack",
            limit: 999
        })
    );
    assert!(decompress("pack", &[&frame[..], &frame].concat(), 1000).is_err());
}

#[test]
fn a_path_stays_below_its_root() {
    for text in [
        "", "/", "etc", "/etc/", "//etc", "/a/../b", "/a/./b", "/..", "/a\nb", "/a\0",
    ] {
        assert!(text.parse::<HostPath>().is_err(), "{text:?}");
    }
    let path = |text: &str| text.parse::<HostPath>().unwrap();
    assert!(
        path("/etc/a/..b").is_within(&path("/etc/a"))
            && !path("/etc/ab").is_within(&path("/etc/a"))
    );
}

/// A head that carries over the content of `base`.
fn carried(keys: &Signed<KeySet>, serial: u64, base: &HeadFile) -> HeadFile {
    let next = Head {
        made_from: base.head.unverified().lineage(),
        ..head(keys, serial, 9, &[]).head.unverified().clone()
    };
    HeadFile {
        head: signed(next, &[1, 2]),
        renewal: None,
    }
}

#[test]
fn carried_content_is_taken_only_if_it_passed_through_what_was_seen() {
    let keys = key_set(None, [1, 2, 3], &[1, 2]);
    let built = |serial| head(&keys, serial, 9, &[1, 2]);
    let once = carried(&keys, 30, &built(20));
    let twice = carried(&keys, 40, &once);
    for serial in 0..40 {
        let taken = accept(&Trust::new(&keys, serial), &twice, &[]);
        assert_eq!(taken.is_ok(), serial <= 20 || serial == 30, "{serial}");
    }
    let seen = accept(&Trust::new(&keys, 20), &twice, &[]).unwrap();
    assert!(accept(seen.trust(), &twice, &[]).is_ok());
    assert!(accept(seen.trust(), &built(41), &[]).is_ok());

    let long = (41..400).fold(twice, |base, serial| carried(&keys, serial, &base));
    assert!(long.to_bytes().len() < 8000);
    assert!(accept(&Trust::new(&keys, 30), &long, &[]).is_ok());
}

#[test]
fn new_keys_do_not_excuse_carried_content_but_a_build_under_them_does() {
    let old = key_set(None, [1, 2, 3], &[1, 2]);
    let new = key_set(Some(&old), [1, 2, 4], &[1, 2]);
    let stale = carried(&new, 30, &head(&old, 10, 9, &[1, 2]));
    assert_eq!(
        accept(&Trust::new(&old, 20), &stale, &[&new]).unwrap_err(),
        Refusal::MadeFromOld {
            seen: 20,
            found: 10
        }
    );
    assert!(accept(&Trust::new(&new, 0), &stale, &[]).is_ok());
    let fresh = carried(&new, 30, &head(&new, 10, 9, &[1, 2]));
    assert!(accept(&Trust::new(&old, u64::MAX), &fresh, &[&new]).is_ok());
}

#[test]
fn a_stored_frame_opens_and_its_size_ignores_its_content() {
    const BLOCK: usize = 128 << 10;
    for size in [0, 1, 255, 256, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK] {
        let varied: Vec<u8> = (0..size).map(|at| (at * at / 7) as u8).collect();
        let frame = Framing::Stored.frame(&varied);
        assert_eq!(decompress("pack", &frame, 1 << 20).unwrap(), varied);
        assert_eq!(frame.len(), Framing::Stored.frame(&vec![0; size]).len());
    }
}
