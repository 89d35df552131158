//! Health checks.

use super::Lowering;
use super::{Merged, within_role};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::typed::Duration;
use imprint_format::action::Check;
use imprint_site::declare::{self, SectionOf};

const DEFAULT_INTERVAL_SECONDS: u64 = 1;
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;

impl Lowering<'_> {
    pub(super) fn checks(&mut self, section: SectionOf<declare::Check>) -> Vec<Check> {
        let merged = self.merge(section, within_role);
        let lower = |(name, merged): (std::sync::Arc<str>, _)| {
            let check = self.check(&name, merged);
            self.problems.ok_or_report(check)?
        };
        merged.into_iter().filter_map(lower).collect()
    }

    /// `None` for a check that is marked `absent`.
    fn check(
        &mut self,
        name: &str,
        merged: Merged<declare::Check>,
    ) -> Result<Option<Check>, Diagnostic> {
        let declare::Check {
            run,
            retries,
            interval,
            timeout,
            poll,
            absent,
        } = merged.body;
        if absent == Some(true) {
            return Ok(None);
        }
        let run =
            run.ok_or_else(|| Diagnostic::error("a check needs `run`").at(&merged.last.span))?;
        Ok(Some(Check {
            name: name.to_owned(),
            layer: merged.layer.name.clone(),
            run: self.command(&run)?,
            only_after_change: poll == Some(false),
            retries: retries.unwrap_or(0),
            interval: interval.map_or(DEFAULT_INTERVAL_SECONDS, Duration::seconds),
            timeout: timeout.map_or(DEFAULT_TIMEOUT_SECONDS, Duration::seconds),
        }))
    }
}
