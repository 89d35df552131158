//! Keeping the host's last report, and sending it to whoever collects check-ins.

use super::mirror::http::without_credentials;
use super::{Remote, enroll};
use crate::os::machine::Machine;
use crate::os::process::Program;
use crate::os::{clock, facts, output};
use crate::state::State;
use anyhow::{Context, Result};
use imprint_format::checkin::{Address, Report};

const LAST_REPORT_FILE: &str = "cache/report.json";
const MAX_DRIFT_PATHS: usize = 50;
const COMMAND_TIMEOUT: u64 = 30;

/// Where reports go. What the token says comes before what the site says.
pub fn address<'a>(remote: &'a Remote, state: &'a State) -> Option<&'a Address> {
    remote
        .token
        .checkin
        .as_ref()
        .or_else(|| state.settings.as_ref()?.checkin.as_ref())
}

pub fn last_report(machine: &Machine) -> Option<Report> {
    machine.load(LAST_REPORT_FILE).ok().flatten()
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
    let sealed = report.seal(token.fleet(), &token.key).or_else(|error| {
        output::warning(format!("{error}; leaving out facts and drift"));
        Report {
            facts: Default::default(),
            drift: Vec::new(),
            ..report
        }
        .seal(token.fleet(), &token.key)
    })?;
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
