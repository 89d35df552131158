//! The newest verified report of each machine.

use super::checkins::Envelope;
use imprint_format::Locator;
use imprint_format::checkin::{CheckinReader, MAX_REPORT_BYTES, Report};
use imprint_publish::release::roster::Member;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

/// Bounds what one token can make a collector keep. The machine heard from least lately makes room.
const MAX_INSTANCES: usize = 1024;
const REPORTS_PER_BATCH: usize = 256;

/// The members of a roster by the names of their check-ins.
pub type Directory<'a> = HashMap<Locator, &'a Member>;

pub fn directory<'a>(members: impl IntoIterator<Item = &'a Member>) -> Directory<'a> {
    members
        .into_iter()
        .map(|member| (member.checkin.name, member))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Forged,
    Replayed,
    Oversized,
    /// Under a name that no host of the release has, as a revoked or removed host's is.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ignored {
    pub(crate) forged: u64,
    pub(crate) replayed: u64,
    pub(crate) oversized: u64,
    pub(crate) unknown: u64,
}

impl Ignored {
    pub fn count(&mut self, rejection: Rejection) {
        let counter = match rejection {
            Rejection::Forged => &mut self.forged,
            Rejection::Replayed => &mut self.replayed,
            Rejection::Oversized => &mut self.oversized,
            Rejection::Unknown => &mut self.unknown,
        };
        *counter = counter.saturating_add(1);
    }

    pub fn by_reason(&self) -> [(&'static str, u64); 4] {
        [
            ("forged", self.forged),
            ("replayed", self.replayed),
            ("oversized", self.oversized),
            ("unknown", self.unknown),
        ]
    }
}

/// A report that its host signed.
pub struct Verified {
    pub(crate) envelope: Envelope,
    pub report: Report,
}

impl Verified {
    pub fn new(
        fleet: &str,
        member: Option<&Member>,
        envelope: Envelope,
    ) -> Result<Self, Rejection> {
        let report = reader_for(member, &envelope)?.open(fleet, envelope.sealed.clone());
        Ok(Self {
            report: report.map_err(|_| Rejection::Forged)?,
            envelope,
        })
    }

    /// Neither a fast clock nor a copy made later can make a report look fresh.
    pub fn time(&self) -> u64 {
        self.envelope
            .received
            .map_or(self.report.time, |received| received.min(self.report.time))
    }
}

fn reader_for<'a>(
    member: Option<&'a Member>,
    envelope: &Envelope,
) -> Result<&'a CheckinReader, Rejection> {
    if envelope.sealed.len() as u64 > MAX_REPORT_BYTES {
        return Err(Rejection::Oversized);
    }
    Ok(&member.ok_or(Rejection::Unknown)?.checkin)
}

#[derive(Clone, Default)]
pub struct Inbox {
    hosts: HashMap<Locator, Vec<Arc<Verified>>>,
    pub ignored: Ignored,
}

impl Inbox {
    /// One for each machine that has the host's token.
    pub(crate) fn reports(&self, name: &Locator) -> &[Arc<Verified>] {
        self.hosts.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn newest(&self, name: &Locator) -> Option<&Arc<Verified>> {
        self.reports(name)
            .iter()
            .max_by_key(|it| (it.time(), it.report.sequence))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Verified>> {
        self.hosts.values().flatten()
    }

    pub(crate) fn sequence(&self, name: &Locator, instance: &str) -> Option<u64> {
        self.reports(name)
            .iter()
            .find(|it| it.report.instance == instance)
            .map(|it| it.report.sequence)
    }

    pub(crate) fn is_news(&self, new: &Verified) -> bool {
        self.sequence(&new.envelope.name, &new.report.instance)
            .is_none_or(|held| held < new.report.sequence)
    }

    /// Returns the report of another machine, if one had to make room.
    pub fn insert(&mut self, new: Arc<Verified>) -> Option<Arc<Verified>> {
        let reports = self.hosts.entry(new.envelope.name).or_default();
        reports.retain(|held| held.report.instance != new.report.instance);
        let stalest = reports
            .iter()
            .enumerate()
            .min_by_key(|(_, held)| held.time())
            .map(|(at, _)| at);
        let evicted = stalest
            .filter(|_| reports.len() >= MAX_INSTANCES)
            .map(|at| reports.swap_remove(at));
        reports.push(new);
        evicted
    }

    /// Verifies in parallel whatever it does not hold already.
    pub(crate) fn absorb(
        &mut self,
        fleet: &str,
        directory: &Directory<'_>,
        envelopes: Vec<Envelope>,
    ) {
        let is_held = |new: &Envelope| {
            self.reports(&new.name)
                .iter()
                .any(|held| held.envelope.sealed == new.sealed)
        };
        let mut readable = Vec::new();
        for envelope in Vec::from_iter(envelopes.into_iter().filter(|envelope| !is_held(envelope)))
        {
            match reader_for(directory.get(&envelope.name).copied(), &envelope) {
                Ok(reader) => readable.push((reader, envelope)),
                Err(rejection) => self.ignored.count(rejection),
            }
        }
        let verify = |batch: Vec<(&CheckinReader, Envelope)>| {
            let reports = CheckinReader::open_all(
                fleet,
                &Vec::from_iter(batch.iter().map(|(reader, it)| (*reader, &*it.sealed))),
            );
            let verified = batch.into_iter().zip(reports);
            Vec::from_iter(verified.map(|((_, envelope), report)| {
                Some(Arc::new(Verified {
                    envelope,
                    report: report.ok()?,
                }))
            }))
        };
        let batches: Vec<_> = readable
            .into_par_iter()
            .chunks(REPORTS_PER_BATCH)
            .map(verify)
            .collect();
        for verified in batches.into_iter().flatten() {
            match verified {
                Some(new) if self.is_news(&new) => drop(self.insert(new)),
                Some(_) => self.ignored.count(Rejection::Replayed),
                None => self.ignored.count(Rejection::Forged),
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.hosts.extend(other.hosts);
    }
}
