//! `imprint rollout`.

use super::build::{CompileOptions, compile};
use super::config::SiteConfig;
use super::print::{AWAITS_SIGNATURES, Format, warn};
use super::status::CheckinsOption;
use crate::cli::error::{Result, ensure};
use anstream::eprintln;
use imprint_data::text::{count, name_some};
use imprint_data::typed::Duration;
use imprint_fleet::rollout::{
    Rollout, RolloutOutcome, RolloutSummary, Tally, Watcher, WavePhase, WavePlan,
};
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
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mut settings = config.settings.rollout.clone();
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
        let mirror = self.compile_options.mirror(config)?;
        let keys = config.keyring()?;

        let publisher = Publisher::open(&mirror, &keys, config.lifetime())?;
        let site = config.site()?;
        let build = compile(&site, &publisher, self.compile_options.options())?;
        // A dry run, and a build that changes no host, can do without check-ins.
        let checkins = self.checkins.open(config, &keys);
        let watcher = |checkins| Watcher {
            fleet: keys.fleet(),
            checkins,
            checkin: &config.settings.checkin,
            rollout: &settings,
        };
        let mut rollout = Rollout::new(
            &publisher,
            &site,
            build,
            waves,
            checkins.as_ref().ok().map(watcher).as_ref(),
        )?;
        match rollout.checkins_error.take() {
            Some(why) if self.dry_run => warn(format_args!(
                "{why:#}; the waves may differ for hosts that never checked in"
            )),
            // No wave goes out that could not be watched.
            Some(why) => return Err(why.into()),
            None => {}
        }
        if self.dry_run {
            return self.print_plan(&rollout.plan);
        }
        if rollout.plan.waves.is_empty() {
            return self
                .format
                .print_published(&rollout.into_build().publish(&publisher)?);
        }
        match rollout.resumes_at() {
            Some(wave) => eprintln!("resuming the rollout at wave {wave}"),
            None if publisher.journal.rollout.is_some() => {
                eprintln!("the site has changed, so the rollout starts over")
            }
            None => {}
        }
        let summary = match checkins {
            Ok(ref checkins) => rollout.run(&watcher(checkins), |wave, phase, tally| {
                print_progress(&rollout.plan, wave, phase, tally)
            })?,
            Err(why) => return Err(why),
        };
        self.format.print(&summary, || describe_summary(&summary))?;
        Ok(match summary.outcome {
            RolloutOutcome::Done => ExitCode::SUCCESS,
            RolloutOutcome::Proposed => AWAITS_SIGNATURES.into(),
            RolloutOutcome::Reverted
            | RolloutOutcome::Stopped { .. }
            | RolloutOutcome::TimedOut => ExitCode::FAILURE,
        })
    }

    fn print_plan(&self, plan: &WavePlan) -> Result<ExitCode> {
        let lines = Vec::from_iter((1..=plan.waves.len()).map(|wave| describe_wave(plan, wave)));
        let text = || {
            if lines.is_empty() {
                "no host would change".into()
            } else {
                lines.join("\n")
            }
        };
        self.format.print(&json!({"waves": plan.waves}), text)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn print_progress(plan: &WavePlan, wave: usize, phase: WavePhase, tally: &Tally) {
    let phase = match phase {
        WavePhase::Switching => "",
        WavePhase::Soaking => "; soaking",
        WavePhase::Confirming => " after the soak",
    };
    let obstacle = tally.first_obstacle().map(|text| format!("; {text}"));
    eprintln!(
        "{}: {tally}{phase}{}",
        describe_wave(plan, wave),
        obstacle.unwrap_or_default()
    );
}

/// `wave` counts from 1.
fn describe_wave(plan: &WavePlan, wave: usize) -> String {
    let hosts = &plan.waves[wave - 1];
    format!(
        "wave {wave} of {}, {} ({})",
        plan.waves.len(),
        count(hosts.len(), "host"),
        name_some(hosts, hosts.len())
    )
}

fn describe_summary(summary: &RolloutSummary) -> String {
    let RolloutSummary {
        wave, waves, tally, ..
    } = summary;
    let conclusion = match &summary.outcome {
        RolloutOutcome::Done => format!("rolled out in {}", count(*waves, "wave")),
        RolloutOutcome::Reverted => format!("wave {wave} of {waves} failed, and was reverted"),
        RolloutOutcome::Stopped { reason } => {
            format!("stopped at wave {wave} of {waves}: {reason}")
        }
        RolloutOutcome::Proposed => {
            "the next release waits for others to run `imprint sign`; then run this again".into()
        }
        RolloutOutcome::TimedOut => format!(
            "wave {wave} of {waves} timed out{}",
            describe_timeout(tally)
        ),
    };
    let failures = tally
        .failed
        .iter()
        .map(|host| (&host.name, &host.failure.error));
    let lines = failures
        .chain(&tally.obstacles)
        .map(|(name, text)| format!("{name}: {text}\n"));
    lines.chain([conclusion]).collect()
}

fn describe_timeout(tally: &Tally) -> String {
    let names = |hosts: &[String]| name_some(hosts, hosts.len());
    if !tally.scheduled.is_empty() {
        format!(
            " waiting for the window of {}; run this again to go on, or with --urgent to switch now",
            names(&tally.scheduled)
        )
    } else if !tally.waiting.is_empty() {
        format!(
            " waiting for {}; run this again to go on, or `imprint revert` to go back",
            names(&tally.waiting)
        )
    } else if !tally.never_seen.is_empty() && tally.healthy + tally.held == 0 {
        format!(
            " with no evidence, since there has never been a check-in from {}",
            names(&tally.never_seen)
        )
    } else {
        ": its hosts are held, or cannot be watched".to_owned()
    }
}
