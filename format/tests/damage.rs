//! Seeded damage to a stored head, token and pack: never a panic, and never another meaning.

use fastrand::Rng;
use imprint_format::entry::{Entry, EntryKind};
use imprint_format::head::HeadFile;
use imprint_format::pack::Pack;
use imprint_format::token::Token;
use imprint_format::{PackId, Refusal};

const ROUNDS: u64 = 3000;

fn vector(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/../tests/vectors/format1/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn damaged(sound: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (Rng::with_seed(seed), sound.to_vec());
    let start = random.usize(..bytes.len());
    let span = start..bytes.len().min(start + random.usize(1..40));
    match random.u8(..4) {
        0 => bytes[start] ^= 1 << random.u8(..8),
        1 => bytes.truncate(start),
        2 => drop(bytes.drain(span)),
        _ => drop(bytes.splice(start..start, sound[span].to_vec())),
    }
    bytes
}

#[test]
fn a_damaged_head_is_refused_or_says_the_same() {
    let trust = Token::parse(str::from_utf8(&vector("tokens/second")).unwrap())
        .unwrap()
        .trust;
    let accept =
        |bytes: &[u8]| trust.accept(&HeadFile::parse(bytes)?, |_| Err(Refusal::ForeignKeys));
    let bytes = vector("heads/renewed");
    let sound = accept(&bytes).unwrap();
    for seed in 0..ROUNDS {
        if let Ok(head) = accept(&damaged(&bytes, seed)) {
            assert_eq!(head.head(), sound.head(), "seed {seed}");
            assert!(
                [sound.expires(), sound.head().expires].contains(&head.expires()),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_damaged_token_is_refused_or_says_the_same() {
    let bytes = vector("tokens/second");
    let parse = |bytes: &[u8]| Token::parse(&String::from_utf8_lossy(bytes));
    let sound = parse(&bytes).unwrap();
    for seed in 0..ROUNDS {
        if let Ok(token) = parse(&damaged(&bytes, seed)) {
            assert_eq!(token, sound, "seed {seed}");
        }
    }
}

/// The id is that of the damaged bytes, as it would be if a signer had made them.
#[test]
fn a_damaged_pack_never_lists_a_path_without_its_own_member() {
    let paths = ["/etc/a".to_owned(), format!("/etc/{}", "long".repeat(40))];
    let entries = paths
        .clone()
        .map(|path| Entry::new(path.parse().unwrap(), EntryKind::File));
    let sound = Pack::new(&[(&entries[0], b"one"), (&entries[1], b"two")], &[]);
    let mut refused = 0;
    for seed in 0..ROUNDS {
        let tar = damaged(sound.tar(), seed);
        match Pack::verify(PackId::of(&tar), tar).unwrap().contents() {
            Ok(contents) => {
                assert!(
                    contents
                        .entries
                        .iter()
                        .map(|(entry, _)| entry.path.as_str())
                        .eq(&paths),
                    "seed {seed}"
                )
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > ROUNDS / 4);
}
