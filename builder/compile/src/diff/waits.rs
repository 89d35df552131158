//! A bundle names the content of the hosts that it waits for, so it changes when they do.

use super::{Change, Kind};
use crate::assemble::Host;
use imprint_format::bundle::Bundle;
use std::collections::BTreeMap;

/// What a host waits for, by environment and name.
pub(super) type Waits = BTreeMap<(String, String), Wait>;

#[derive(PartialEq)]
pub(super) struct Wait {
    step: Option<String>,
    min: usize,
    overdue: Option<u64>,
    peers: Vec<String>,
}

pub(super) fn of_host(host: &Host, overdue: Option<u64>) -> Waits {
    let mut waits = Waits::new();
    for scope in &host.scopes {
        for (name, wait) in &scope.waits {
            let wait = Wait {
                step: wait.step.clone(),
                min: wait.min,
                overdue,
                peers: wait.peers.iter().map(ToString::to_string).collect(),
            };
            waits.insert((scope.actions.environment.clone(), name.clone()), wait);
        }
    }
    waits
}

pub(super) fn of_bundle(bundle: &Bundle) -> Waits {
    let mut waits = Waits::new();
    for scope in &bundle.scopes {
        for (name, wait) in &scope.waits {
            let wait = Wait {
                step: wait.step.clone(),
                min: wait.min,
                overdue: wait.overdue,
                peers: wait.peers.iter().map(|peer| peer.host.clone()).collect(),
            };
            waits.insert((scope.environment.clone(), name.clone()), wait);
        }
    }
    waits
}

/// The change to a host that has no other. `changes_of` says whether a peer changes, and if so
/// whether that is certain.
pub(super) fn change(
    old: &Waits,
    new: &Waits,
    changes_of: impl Fn(&str) -> Option<bool>,
) -> Option<Change> {
    let (detail, certain) = if old == new {
        let peers = new.values().flat_map(|wait| &wait.peers);
        let certain = peers.filter_map(|peer| changes_of(peer)).max()?;
        ("it waits for the new release of other hosts", certain)
    } else {
        ("what it waits for differs", true)
    };
    Some(Change {
        certain,
        ..Change::uncertain(Kind::Host, "host", detail.into())
    })
}
