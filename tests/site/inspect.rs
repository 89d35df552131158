//! Ways to see what a site gives a host.

use imprint_format::bundle::OpenBundle;
use imprint_format::head::HeadFile;
use imprint_format::release::Release;
use imprint_format::token::Token;
use imprint_format::{Link, Object, Refusal};
use imprint_tests::{Fleet, Run, Tree};
use serde_json::Value;

/// A site without keys.
pub fn site(files: &[(&str, &str)]) -> Fleet {
    let fleet = Fleet::bare();
    fleet.site.write("imprint.yml", "name: test\n");
    for (path, text) in files {
        fleet.site.write(path, text);
    }
    fleet
}

#[track_caller]
pub fn refused(files: &[(&str, &str)]) -> Run {
    site(files).imprint(&["check"]).fails()
}

#[track_caller]
pub fn render(fleet: &Fleet, host: &str) -> Tree {
    let tree = Tree::new(
        fleet
            .scratch
            .join(&format!("rendered-{}", fastrand::u64(..))),
    );
    fleet.imprint(&["render", host, tree.as_str()]).ok();
    tree
}

#[track_caller]
pub fn show(fleet: &Fleet, host: &str) -> Value {
    fleet.imprint(&["show", host, "--json"]).ok().json()
}

pub fn token(fleet: &Fleet, host: &str) -> Token {
    Token::parse(
        &fleet
            .imprint(&["enroll", host, "--mirror", &fleet.mirror_url()])
            .ok()
            .stdout,
    )
    .unwrap()
}

pub fn object(mirror: &Tree, link: &Link) -> Result<Object, Refusal> {
    Ok(link.verify(std::fs::read(mirror.join(&link.path())).unwrap())?)
}

pub fn sealed_bundle(mirror: &Tree, token: &Token) -> Object {
    let head = HeadFile::parse(mirror.read("head").as_bytes()).unwrap();
    let release =
        Release::parse(&object(mirror, &head.head.unverified().releases[&1]).unwrap()).unwrap();
    let link = release
        .find(&token.key.locator(), |link| object(mirror, link))
        .unwrap();
    object(mirror, &link.expect("the host is in the release")).unwrap()
}

pub fn bundle_in(mirror: &Tree, token: &Token) -> OpenBundle {
    OpenBundle::open(
        sealed_bundle(mirror, token),
        token.fleet(),
        &token.host,
        &token.key,
    )
    .unwrap()
}

pub fn bundle(fleet: &Fleet, host: &str) -> OpenBundle {
    bundle_in(&fleet.mirror, &token(fleet, host))
}

/// The scopes of the host's bundle in a new release.
#[track_caller]
pub fn scopes(fleet: &Fleet, host: &str) -> Value {
    fleet.build();
    serde_json::to_value(bundle(fleet, host).bundle.scopes).unwrap()
}

/// A YAML value for `plain`.
pub fn secret(fleet: &Fleet, plain: &str) -> String {
    Run::with_input(&mut fleet.command(&["secret", "encrypt"]), plain)
        .ok()
        .stdout
        .trim()
        .to_owned()
}

pub fn git(fleet: &Fleet, arguments: &[&str]) {
    let mut git = std::process::Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
    ]);
    Run::of(git.arg("-C").arg(fleet.scratch.path()).args(arguments)).ok();
}

/// The site is a folder inside the repository.
pub fn commit(fleet: &Fleet) {
    git(fleet, &["init", "-q"]);
    git(fleet, &["add", "site"]);
    git(fleet, &["commit", "-qm", "change"]);
}
