//! The foreign layouts, and the commands that report on hosts.

mod every_path;
mod flacm;
mod hiera;
mod limits;
mod ordinary;
mod properties;
mod reclass;
mod recognition;
mod reports;
mod terraform;
mod tools;
mod tuttle;

use imprint_tests::Fleet;
use serde_json::Value;

type Files<'a> = &'a [(&'a str, &'a str)];

/// A tree as its own tool has it: no imprint.yml, and no keys.
fn tree(files: Files) -> Fleet {
    let fleet = Fleet::bare();
    for (path, text) in files {
        fleet.site.write(path, text);
    }
    fleet
}

#[track_caller]
fn show(fleet: &Fleet, host: &str) -> Value {
    fleet.imprint(&["show", host, "--json"]).ok().json()
}

#[track_caller]
fn value(fleet: &Fleet, host: &str, key: &str) -> Value {
    fleet.imprint(&["show", host, key, "--json"]).ok().json()
}
