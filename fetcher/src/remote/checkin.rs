//! Keeping the host's last report, and sending it to whoever collects check-ins.

use super::mirror::http::without_credentials;
use super::{Remote, enroll};
use crate::os::machine::Machine;
use crate::os::process::Program;
use crate::os::{clock, facts, output};
use crate::state::State;
use anyhow::{Context, Result};
use imprint_format::checkin::{Address, Cause, MANY_STEPS, Outcome, Report, SealedOutput};
use imprint_format::token::Token;
use imprint_format::{BundleId, FormatError};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering;

const LAST_REPORT_FILE: &str = "cache/report.json";
const LAST_OUTPUT_FILE: &str = "cache/output.json";
const MAX_DRIFT_PATHS: usize = 50;
const MAX_HOLD_CHARS: usize = 500;
const MAX_OUTPUT_BYTES: usize = 4 << 10;
/// How many unfinished steps a scope still lists when it has to be summarised.
const LISTED_STEPS: usize = 20;
const COMMAND_TIMEOUT: u64 = 30;

/// Where reports go. What the token says comes before what the site says.
pub fn address<'a>(remote: &'a Remote, state: &'a State) -> Option<&'a Address> {
    remote
        .token
        .checkin
        .as_ref()
        .or_else(|| state.settings.as_ref()?.checkin.as_ref())
}

/// The report that [`keep`] kept last.
pub fn last_report(machine: &Machine) -> Option<Report> {
    machine.load(LAST_REPORT_FILE).ok().flatten()
}

/// The value of [`Report::reached_mirror`]. Call it before [`keep`].
pub fn reached_mirror(machine: &Machine, remote: &Remote, report: &Report) -> bool {
    let is_like_report = |last: Report| {
        last.outcome == Outcome::Healthy
            && last.bundle == report.bundle
            && last.reached_mirror == Some(true)
    };
    // A rollout takes this as proof that the next release will arrive, which a poll from before the
    // switch is not.
    let is_newly_healthy =
        || report.outcome == Outcome::Healthy && !last_report(machine).is_some_and(is_like_report);
    remote.has_polled.load(Ordering::Relaxed)
        && (!is_newly_healthy() || remote.reads_head_afresh(machine))
}

/// The output of a failed script, and the failure that it belongs to.
#[derive(Serialize, Deserialize)]
struct LastOutput {
    offered: Option<BundleId>,
    cause: Option<Cause>,
    output: SealedOutput,
}

/// The value of [`Report::output`], given what a failed script has `printed` in this run. Later
/// polls report the same failure without running the script again, so it is kept for them.
pub fn sealed_output(
    machine: &Machine,
    token: &Token,
    report: &Report,
    printed: Option<&str>,
) -> Option<SealedOutput> {
    let path = machine.state_path(LAST_OUTPUT_FILE);
    if report.outcome == Outcome::Healthy {
        let _ = machine.disk.remove(&path);
    }
    report.error.as_ref()?;
    let Some(printed) = printed else {
        let last: LastOutput = machine.load(LAST_OUTPUT_FILE).ok().flatten()?;
        return (last.offered == report.offered && last.cause == report.cause)
            .then_some(last.output);
    };
    let text = output::redact(printed);
    let start = text.len().saturating_sub(MAX_OUTPUT_BYTES);
    let end = (start..=text.len()).find_map(|start| text.get(start..))?;
    let last = LastOutput {
        offered: report.offered,
        cause: report.cause,
        output: SealedOutput::seal(end, token.fleet(), &token.key),
    };
    if let Ok(json) = serde_json::to_vec(&last) {
        let _ = machine.disk.overwrite(&path, &json);
    }
    Some(last.output)
}

/// Numbers a report, and keeps it for `fetch status`. A failure to do so must not fail the run.
pub fn keep(machine: &Machine, report: &mut Report) {
    // Milliseconds keep the number rising even if the last report is lost.
    let now = u64::try_from(clock::since_epoch().as_millis()).unwrap_or_default();
    report.sequence =
        now.max(last_report(machine).map_or(0, |last| last.sequence.saturating_add(1)));
    report.drift = report
        .drift
        .iter()
        .take(MAX_DRIFT_PATHS)
        .map(|path| output::redact(path))
        .collect();
    if let Ok(json) = serde_json::to_vec(report) {
        let _ = machine
            .disk
            .overwrite(&machine.state_path(LAST_REPORT_FILE), &json);
    }
}

/// Adds the host's facts to a report, seals it and sends it.
pub fn send(
    machine: &Machine,
    remote: &Remote,
    address: &Address,
    mut report: Report,
) -> Result<()> {
    let token = &remote.token;
    report.instance = enroll::instance(machine).short();
    report.facts = output::warn_if_failed(facts::gather(machine)).unwrap_or_default();
    report.facts.values_mut().for_each(output::redact_strings);
    let sealed = seal_to_fit(report, token)?;
    let name = token.key.checkin_name().to_string();
    match (&address.command, &address.url) {
        (Some(command), _) => {
            let program = Program::script(machine, "the check-in command".to_owned(), "/bin/sh")
                .args(["-c", command]);
            program
                .with_proxies()
                .env("IMPRINT_CHECKIN_NAME", name)
                .input(sealed)
                .timeout(COMMAND_TIMEOUT)
                .run()?
                .checked()?;
        }
        (None, Some(url)) => remote
            .client
            .put(url, &name, &sealed)
            .with_context(|| without_credentials(url))?,
        (None, None) => {}
    }
    Ok(())
}

/// Seals a report, leaving out as little as its size allows.
fn seal_to_fit(mut report: Report, token: &Token) -> Result<Vec<u8>, FormatError> {
    let seal = |report: &Report| report.seal(token.fleet(), &token.key);
    let seal_without_facts = |report: &Report| {
        let sealed = seal(&Report {
            facts: Default::default(),
            drift: Vec::new(),
            ..report.clone()
        })?;
        output::warning("the check-in is too large; leaving out facts and drift");
        Ok::<_, FormatError>(sealed)
    };
    report.hold = report
        .hold
        .map(|reason| reason.chars().take(MAX_HOLD_CHARS).collect());
    // Version 0.1.0 cannot wait for a step in a summary, so the facts go before the list does.
    if let Ok(sealed) = seal(&report).or_else(|_| seal_without_facts(&report)) {
        return Ok(sealed);
    }
    let large = report
        .scopes
        .iter_mut()
        .filter(|scope| scope.steps.len() > MANY_STEPS);
    large.for_each(|scope| scope.summarize(LISTED_STEPS));
    if let Ok(sealed) = seal(&report).or_else(|_| seal_without_facts(&report)) {
        return Ok(sealed);
    }
    report
        .scopes
        .iter_mut()
        .for_each(|scope| scope.summarize(0));
    seal(&report).or_else(|_| seal_without_facts(&report))
}
