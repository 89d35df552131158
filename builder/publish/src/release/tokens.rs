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
use std::time::Duration;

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
    /// Takes the lowest serial and the epochs from the first mirror that answers. If none does, it
    /// calls `on_unreachable` and uses `keys.yml` alone.
    pub fn new(
        keys: Keyring,
        mirrors: &[Location],
        checkin: Option<Address>,
        on_unreachable: impl FnOnce(anyhow::Error),
    ) -> Result<Self> {
        let urls = mirrors
            .iter()
            .map(Location::for_hosts)
            .collect::<Result<_>>()?;
        let sealer = keys.sealer()?;
        let keys = Arc::new(keys);
        let mut found = None;
        let mut first_error = None;
        for location in mirrors {
            match read_with_timeout(location, &keys) {
                Ok(None) => {}
                Ok(answer) => {
                    found = answer;
                    first_error = None;
                    break;
                }
                Err(why) => first_error = first_error.or(Some(why)),
            }
        }
        first_error.map(on_unreachable);
        let (trust, mut journal) =
            found.unwrap_or_else(|| (Trust::new(keys.chain.current(), 0), Journal::default()));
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

fn read_with_timeout(location: &Location, keys: &Arc<Keyring>) -> Result<Option<(Trust, Journal)>> {
    let (sender, receiver) = mpsc::channel();
    let mirror = Mirror::open(location.clone())?;
    let keys = keys.clone();
    std::thread::spawn(move || drop(sender.send(read_trust(&mirror, &keys))));
    receiver
        .recv_timeout(TIMEOUT)
        .map_err(|_| anyhow!("{location} does not answer"))?
}

fn read_trust(mirror: &Mirror, keys: &Keyring) -> Result<Option<(Trust, Journal)>> {
    let Some(head) = LiveHead::read(mirror, keys)?.filter(|head| head.is_readable(keys)) else {
        return Ok(None);
    };
    let ledger = Ledger::read(mirror, &keys.sealer()?, head.release()?)?;
    Ok(Some((head.trusted().trust().clone(), ledger.journal)))
}
