//! `imprint rollout`.

use super::build::{CompileOptions, compile};
use super::operator::Operator;
use super::print::{AWAITS_SIGNATURES, Format};
use super::status::CheckinsOption;
use anstream::eprintln;
use anyhow::{Result, ensure};
use imprint_data::text::{count, name_some};
use imprint_data::typed::Duration;
use imprint_fleet::rollout::{Rollout, RolloutOutcome, RolloutSummary, Watcher};
use imprint_publish::release::Publisher;
use imprint_site::settings::Wave;
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    compile_options: CompileOptions,
    #[command(flatten)]
    checkins: CheckinsOption,
    /// A wave; repeat it for each [default: the `waves` of `rollout` in imprint.yml]
    #[arg(long, value_parser = |text: &str| Wave::try_from(text.to_owned()))]
    wave: Vec<Wave>,
    /// How long to wait for each wave's hosts [default: the `timeout` of `rollout` in imprint.yml, else 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Duration>,
    /// Only list the hosts of each wave
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self, operator: &Operator) -> Result<ExitCode> {
        let mut settings = operator.settings.rollout.clone();
        settings.timeout = self.timeout.or(settings.timeout);
        let waves = if self.wave.is_empty() {
            &settings.waves
        } else {
            &self.wave
        };
        ensure!(
            !waves.is_empty(),
            "there are no waves; add `rollout: {{waves: [staging, 10%, rest]}}` to imprint.yml"
        );
        let mirror = self.compile_options.mirror(operator)?;
        let keys = operator.keyring()?;
        let publisher = Publisher::open(&mirror, &keys, operator.lifetime())?;
        let rollout = Rollout::new(
            &publisher,
            compile(operator, &publisher, self.compile_options.options())?,
            waves,
        )?;
        let waves = &rollout.plan.waves;
        let describe = |wave: usize, hosts: &[String]| {
            format!(
                "wave {wave} of {}, {} ({})",
                waves.len(),
                count(hosts.len(), "host"),
                name_some(hosts, hosts.len())
            )
        };
        if self.dry_run {
            let lines: Vec<String> = (1..)
                .zip(waves)
                .map(|(wave, hosts)| describe(wave, hosts))
                .collect();
            let text = || {
                if lines.is_empty() {
                    "no host would change".into()
                } else {
                    lines.join("\n")
                }
            };
            return self
                .format
                .print(&json!({"waves": waves}), text)
                .map(|()| ExitCode::SUCCESS);
        }
        if waves.is_empty() {
            return self
                .format
                .print_published(&rollout.into_build().publish(&publisher)?);
        }
        let checkins = self.checkins.open(operator, &keys)?;
        match rollout.resumes_at() {
            Some(wave) => eprintln!("resuming the rollout at wave {wave}"),
            None if publisher.journal.rollout.is_some() => {
                eprintln!("the site has changed, so the rollout starts over")
            }
            None => {}
        }
        let watcher = Watcher {
            fleet: keys.fleet(),
            checkins: &checkins,
            checkin: &operator.settings.checkin,
            rollout: &settings,
        };
        let progress = rollout.run(&watcher, |wave, hosts, tally| {
            eprintln!("{}: {tally}", describe(wave, hosts))
        })?;
        self.format.print(&progress, || summarize(&progress))?;
        Ok(match progress.outcome {
            RolloutOutcome::Done => ExitCode::SUCCESS,
            RolloutOutcome::Proposed => AWAITS_SIGNATURES.into(),
            RolloutOutcome::Reverted | RolloutOutcome::TimedOut => ExitCode::FAILURE,
        })
    }
}

fn summarize(progress: &RolloutSummary) -> String {
    let RolloutSummary {
        wave, waves, tally, ..
    } = progress;
    let conclusion = match progress.outcome {
        RolloutOutcome::Done => format!("rolled out in {}", count(*waves, "wave")),
        RolloutOutcome::Reverted => format!("wave {wave} of {waves} failed, and was reverted"),
        RolloutOutcome::Proposed => {
            "the next release waits for others to run `imprint sign`; then run this again".into()
        }
        RolloutOutcome::TimedOut if tally.waiting.is_empty() => {
            format!("wave {wave} of {waves} timed out: its hosts are held, or cannot be watched")
        }
        RolloutOutcome::TimedOut => format!(
            "wave {wave} of {waves} timed out waiting for {}; run this again to go on, or `imprint revert` to go back",
            name_some(&tally.waiting, tally.waiting.len())
        ),
    };
    tally
        .failed
        .iter()
        .map(|host| format!("{}: {}\n", host.name, host.error))
        .chain([conclusion])
        .collect()
}
