//! The newest verified report of each machine.

use super::checkins::SealedReport;
use imprint_format::Locator;
use imprint_format::checkin::{CheckinReader, MAX_REPORT_BYTES, Report};
use imprint_publish::release::roster::Member;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

/// Limits how many machines one token can make a collector keep. The longest silent is evicted.
const MAX_INSTANCES: usize = 1024;
const REPORTS_PER_BATCH: usize = 256;

/// The members of a roster by the names of their check-ins.
pub type CheckinIndex<'a> = HashMap<Locator, &'a Member>;

/// Indexes `members` by the names of their check-ins.
pub fn checkin_index<'a>(members: impl IntoIterator<Item = &'a Member>) -> CheckinIndex<'a> {
    members
        .into_iter()
        .map(|member| (member.checkin.name, member))
        .collect()
}

/// Why a report was not believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Forged,
    Replayed,
    Oversized,
    /// Under a name that no host of the release has, as a revoked or removed host's is.
    Unknown,
}

/// How many reports were rejected, for each reason.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ignored {
    pub(crate) forged: u64,
    pub(crate) replayed: u64,
    pub(crate) oversized: u64,
    pub(crate) unknown: u64,
}

impl Ignored {
    /// Counts one rejection.
    pub fn count(&mut self, rejection: Rejection) {
        let counter = match rejection {
            Rejection::Forged => &mut self.forged,
            Rejection::Replayed => &mut self.replayed,
            Rejection::Oversized => &mut self.oversized,
            Rejection::Unknown => &mut self.unknown,
        };
        *counter = counter.saturating_add(1);
    }

    /// The counts, under the names that people see.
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
    pub(crate) envelope: SealedReport,
    pub report: Report,
}

impl Verified {
    /// Opens a report, and checks that `member` signed it.
    pub fn new(
        fleet: &str,
        member: Option<&Member>,
        envelope: SealedReport,
    ) -> Result<Self, Rejection> {
        let report = reader_for(member, &envelope)?.open(fleet, envelope.sealed.clone());
        Ok(Self {
            report: report.map_err(|_| Rejection::Forged)?,
            envelope,
        })
    }

    /// When the report was made: the earlier of the host's time and the time it was stored, so that
    /// neither a fast clock nor a later copy makes it look fresh.
    pub fn time(&self) -> u64 {
        self.envelope
            .received
            .map_or(self.report.time, |received| received.min(self.report.time))
    }
}

fn reader_for<'a>(
    member: Option<&'a Member>,
    envelope: &SealedReport,
) -> Result<&'a CheckinReader, Rejection> {
    if envelope.sealed.len() as u64 > MAX_REPORT_BYTES {
        return Err(Rejection::Oversized);
    }
    Ok(&member.ok_or(Rejection::Unknown)?.checkin)
}

/// The newest verified report of each machine.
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

    /// Every report, in no order.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Verified>> {
        self.hosts.values().flatten()
    }

    pub(crate) fn sequence(&self, name: &Locator, instance: &str) -> Option<u64> {
        self.reports(name)
            .iter()
            .find(|it| it.report.instance == instance)
            .map(|it| it.report.sequence)
    }

    pub(crate) fn is_newer(&self, new: &Verified) -> bool {
        self.sequence(&new.envelope.name, &new.report.instance)
            .is_none_or(|held| held < new.report.sequence)
    }

    /// Replaces the machine's report. Returns another machine's, if that had to be evicted.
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

    /// Verifies reports in parallel, adds those that are newer, and counts the rejected.
    pub(crate) fn verify_and_add(
        &mut self,
        fleet: &str,
        checkin_index: &CheckinIndex<'_>,
        envelopes: Vec<SealedReport>,
    ) {
        let is_held = |new: &SealedReport| {
            self.reports(&new.name)
                .iter()
                .any(|held| held.envelope.sealed == new.sealed)
        };
        let mut readable = Vec::new();
        for envelope in Vec::from_iter(envelopes.into_iter().filter(|envelope| !is_held(envelope)))
        {
            match reader_for(checkin_index.get(&envelope.name).copied(), &envelope) {
                Ok(reader) => readable.push((reader, envelope)),
                Err(rejection) => self.ignored.count(rejection),
            }
        }
        let verify = |batch: Vec<(&CheckinReader, SealedReport)>| {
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
                Some(new) if self.is_newer(&new) => drop(self.insert(new)),
                Some(_) => self.ignored.count(Rejection::Replayed),
                None => self.ignored.count(Rejection::Forged),
            }
        }
    }

    /// Adds the reports of `other`, which is about other hosts.
    pub fn merge(&mut self, other: Self) {
        self.hosts.extend(other.hosts);
    }
}
