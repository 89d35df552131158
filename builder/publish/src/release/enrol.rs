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

/// Hosts' mirrors often cannot be reached from where tokens are made.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Registrar {
    sealer: Sealer,
    mirrors: Vec<String>,
    checkin: Option<Address>,
    trust: Trust,
    journal: Journal,
}

impl Registrar {
    /// Takes the lowest serial and the epochs from the first mirror that answers, and does without
    /// if none does. `on_trouble` then hears why.
    pub fn new(
        keys: Keyring,
        mirrors: &[Location],
        checkin: Option<Address>,
        on_trouble: impl FnOnce(anyhow::Error),
    ) -> Result<Self> {
        let urls = mirrors
            .iter()
            .map(Location::for_hosts)
            .collect::<Result<_>>()?;
        let (sealer, keys) = (keys.sealer()?, Arc::new(keys));
        let (mut found, mut trouble) = (None, None);
        for location in mirrors {
            match consult_briefly(location, &keys) {
                Ok(None) => {}
                Ok(answer) => {
                    (found, trouble) = (answer, None);
                    break;
                }
                Err(why) => trouble = trouble.or(Some(why)),
            }
        }
        trouble.map(on_trouble);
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

fn consult_briefly(location: &Location, keys: &Arc<Keyring>) -> Result<Option<(Trust, Journal)>> {
    let (sender, receiver) = mpsc::channel();
    let (mirror, keys) = (Mirror::open(location.clone())?, keys.clone());
    std::thread::spawn(move || drop(sender.send(consult(&mirror, &keys))));
    receiver
        .recv_timeout(PATIENCE)
        .map_err(|_| anyhow!("{location} does not answer"))?
}

fn consult(mirror: &Mirror, keys: &Keyring) -> Result<Option<(Trust, Journal)>> {
    let Some(head) = LiveHead::read(mirror, keys)?.filter(|head| head.is_readable(keys)) else {
        return Ok(None);
    };
    let ledger = Ledger::read(mirror, &keys.sealer()?, head.release()?)?;
    Ok(Some((head.trusted().trust().clone(), ledger.journal)))
}
