//! Making hosts' tokens.

use super::{Journal, Ledger, LiveHead};
use crate::keys::Keyring;
use crate::mirror::{Location, Mirror};
use anyhow::{Result, anyhow};
use imprint_format::Trust;
use imprint_format::checkin::Address;
use imprint_format::seal::Sealer;
use imprint_format::token::Token;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// It is short, because the hosts' mirrors often cannot be reached from where tokens are made.
const TIMEOUT: Duration = Duration::from_secs(3);

/// Makes tokens for the hosts of one fleet.
pub struct TokenIssuer {
    sealer: Sealer,
    mirrors: Vec<String>,
    checkin: Option<Address>,
    trust: Trust,
    journal: Journal,
}

impl TokenIssuer {
    /// Takes the lowest serial and the epochs from the newest release among the hosts' `mirrors` and
    /// the site's `own`. Calls `on_unreachable` if one that does not answer may have had a newer one.
    pub fn new(
        keys: Keyring,
        mirrors: &[Location],
        own: Option<Location>,
        checkin: Option<Address>,
        on_unreachable: impl FnOnce(anyhow::Error),
    ) -> Result<Self> {
        let urls = mirrors
            .iter()
            .map(Location::for_hosts)
            .collect::<Result<_>>()?;
        let sealer = keys.sealer()?;
        let keys = Arc::new(keys);
        let is_own = |location: &Location| {
            own.as_ref()
                .is_some_and(|own| own.to_string() == location.to_string())
        };
        let copies = mirrors.iter().filter(|location| !is_own(location));
        let locations: Vec<&Location> = own.iter().chain(copies).collect();

        let mut trust = Trust::new(keys.chain.current(), 0);
        let mut journal = Journal::default();
        let mut unreachable = None;
        for (location, answer) in locations.iter().zip(read_all(&locations, &keys)) {
            match answer {
                Ok(Some((found, its_journal))) => {
                    journal.raise_epochs(&its_journal.epochs);
                    if trust.serial == 0 || found.position() > trust.position() {
                        trust = found;
                    }
                }
                Ok(None) => {}
                Err(why) => unreachable = unreachable.or(Some((location, why))),
            }
        }
        if let Some((location, why)) = unreachable {
            if trust.serial == 0 {
                on_unreachable(anyhow!("{why:#}; the token rests on keys.yml alone"));
            } else if is_own(location) {
                on_unreachable(anyhow!("{why:#}; the token rests on a copy of it"));
            }
        }
        journal.raise_epochs(&keys.public.revoked);
        Ok(Self {
            sealer,
            mirrors: urls,
            checkin,
            trust,
            journal,
        })
    }

    /// The token that enrols `host`.
    pub fn token(&self, host: &str) -> Token {
        Token {
            mirrors: self.mirrors.clone(),
            host: host.to_owned(),
            key: self.sealer.host_key(host, self.journal.epoch(host)),
            trust: self.trust.clone(),
            checkin: self.checkin.clone(),
        }
    }
}

/// Asks all at once, so that those which do not answer cost one timeout together.
fn read_all(locations: &[&Location], keys: &Arc<Keyring>) -> Vec<Result<Option<(Trust, Journal)>>> {
    let deadline = Instant::now() + TIMEOUT;
    let ask = |location: &&Location| {
        let (sender, receiver) = mpsc::channel();
        let location = Location::clone(location);
        let keys = keys.clone();
        std::thread::spawn(move || {
            let answer = Mirror::open(location).and_then(|mirror| read_trust(&mirror, &keys));
            drop(sender.send(answer));
        });
        receiver
    };
    let receivers: Vec<_> = locations.iter().map(ask).collect();
    let answers = locations.iter().zip(receivers).map(|(location, receiver)| {
        // A folder cannot be out of reach, so it is waited for.
        let answer = match location {
            Location::Folder(_) => receiver.recv().ok(),
            _ => receiver
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
                .ok(),
        };
        answer.ok_or_else(|| anyhow!("{location} does not answer"))?
    });
    answers.collect()
}

fn read_trust(mirror: &Mirror, keys: &Keyring) -> Result<Option<(Trust, Journal)>> {
    let Some(head) = LiveHead::read(mirror, keys)?.filter(|head| head.is_readable(keys)) else {
        return Ok(None);
    };
    let ledger = Ledger::read(mirror, &keys.sealer()?, head.release()?)?;
    Ok(Some((head.trusted().trust().clone(), ledger.journal)))
}
