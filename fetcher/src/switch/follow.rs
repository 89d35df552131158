//! `fetch switch`: poll, take what the mirror offers, and otherwise keep the host as it should be.

use super::choice::Choice;
use super::goal::Goal;
use super::session::{Host, Session};
use super::{attempt, health, window};
use crate::os::machine::Machine;
use crate::os::{clock, output, release};
use crate::remote::mirror::MirrorError;
use crate::remote::poll::{self, Offer};
use crate::remote::upgrade::{self, Retry};
use crate::resources::Purpose;
use crate::resources::accounts;
use crate::state::State;
use crate::state::fault::{Blame, Fault};
use crate::state::generation::Generation;
use crate::state::history::{Event, EventKind};
use crate::state::stamps::Stamps;
use imprint_format::bundle::Deliveries;
use imprint_format::checkin::Cause;
use imprint_format::due::Rerun;

/// If this file is in the settings folder, the next switch runs everything again.
const REBOOT_FILE: &str = ".reboot";

#[derive(Default)]
pub struct Options {
    /// Take the offer even if it was rolled back or has failed, or the window is closed, and trust no cache.
    pub force: bool,
    /// Change only this environment.
    pub only: Option<String>,
    pub skip_checks: bool,
    /// Switch back unless someone confirms over a new connection.
    pub await_confirmation: bool,
}

/// Leaves in `offer` what the mirror had, whether or not the host took it.
pub fn switch(
    session: &mut Session,
    options: &Options,
    offer: &mut Option<Offer>,
) -> Result<(), Fault> {
    let host = session.host;
    let machine = host.machine;
    if session.state.hold.is_some() {
        *offer = output::warn_if_failed(poll::poll(machine, &host.remote));
        return Ok(());
    }
    session.safeguards.skips_checks = options.skip_checks;
    session.safeguards.awaits_confirmation = options.await_confirmation;
    if options.skip_checks {
        let message = "checks and validators are skipped in this run";
        output::warning(message);
        Event::new(EventKind::SkipChecks, session.state.current, message).log(machine);
    }
    let reboot_file = machine.settings_path(REBOOT_FILE);
    let has_reboot_file = machine.disk.has(&reboot_file)?;
    if options.force {
        Stamps::default().save(machine, None)?;
    }
    let retry = if options.force || has_reboot_file {
        Retry::Now
    } else {
        Retry::AfterPause
    };
    let mut upgraded = Ok(());
    let chosen = host.remote.mirrors.with_retries(|| {
        let offer = offer.insert(poll::poll(machine, &host.remote)?);
        upgraded = upgrade::take(&host.store, &host.remote, offer, retry);
        choose_and_download(host, &session.state, &session.current, offer, options)
    });
    let (choice, offer) = match (chosen.map_err(Fault::from).flatten(), offer.as_ref()) {
        (Ok(choice), Some(offer)) => (choice, offer),
        (chosen, _) => {
            let repaired = attempt::repair(session, &Deliveries::new(), Rerun::OnlyChanged);
            // What is wrong on the host matters more than that the mirror is away.
            return match (chosen, repaired) {
                (Err(away), Err(fault)) => Err(Fault {
                    message: format!("{fault}; also, {away}"),
                    ..fault
                }),
                (chosen, repaired) => repaired.and(chosen.map(drop)),
            };
        }
    };

    session.safeguards.needs_mirror = host.remote.mirrors.last_answer_was_from_web();
    let every = offer
        .open
        .bundle
        .settings
        .rerun_every
        .filter(|_| session.state.current != 0);
    let is_time = every.is_some_and(|every| clock::now().abs_diff(session.state.rerun_at) >= every);
    let rerun = if has_reboot_file || is_time {
        Rerun::Everything
    } else {
        Rerun::OnlyChanged
    };
    let result = take(session, offer, choice, options, rerun);
    output::warn_if_failed(window::note_caught_up(session, offer));
    if has_reboot_file {
        machine.disk.remove(&reboot_file)?;
    }
    result.and(upgraded)
}

/// Goes to what was chosen of `offer`, whose packs are in the store.
fn take(
    session: &mut Session,
    offer: &Offer,
    mut choice: Choice,
    options: &Options,
    rerun: Rerun,
) -> Result<(), Fault> {
    let host = session.host;
    let deliveries = &offer.open.deliveries;
    // What a crash left unchecked must not become the generation to fall back on.
    let is_unchecked = session.state.verdict.fallback().is_some() && !session.state.is_waiting();
    if is_unchecked && !choice.changes_nothing(&session.current) {
        output::warn_if_failed(attempt::repair(session, deliveries, Rerun::OnlyChanged));
        session.recover()?;
        choice = choose_and_download(host, &session.state, &session.current, offer, options)??;
    }
    keep_time_limit(
        host.machine,
        &session.state,
        &mut session.current,
        &mut choice,
    )?;
    adopt_settings(&mut session.state, offer, &choice);
    accounts::note_offer(&mut session.state, &session.current, &choice.offered);
    amend_current(host.machine, &mut session.current, &choice)?;
    if options.force {
        host.download(deliveries).repair_store()?;
    }
    let postponed = postponed_failure(&session.state, &choice, options);
    if !options.force && window::schedule(host.machine, &session.state, &choice, offer)?.is_some() {
        window::gather(session, &choice, deliveries);
        choice.left_out = choice.base.differences(&choice.offered);
    }
    if choice.changes_nothing(&session.current) {
        attempt::repair(session, deliveries, rerun)?;
    } else {
        if !options.skip_checks {
            // If they cannot even be run, the switch will say why.
            output::warn_if_failed(health::take_baseline(
                host,
                &mut session.state,
                &session.current,
            ));
        }
        attempt::attempt(session, choice, deliveries, rerun)?;
    }
    postponed.map_or(Ok(()), Err)
}

/// The inner error is a reason not to take the offer, which no further try at the mirror would change.
fn choose_and_download(
    host: &Host,
    state: &State,
    current: &Generation,
    offer: &Offer,
    options: &Options,
) -> Result<Result<Choice, Fault>, MirrorError> {
    let choice = choose(host.machine, state, current, offer, options);
    if let Ok(choice) = &choice
        && !choice.changes_nothing(current)
    {
        host.download(&offer.open.deliveries)
            .generation(&choice.wanted(), &Stamps::load(host.machine))?;
    }
    Ok(choice)
}

/// Decides what to take of `offer`.
fn choose(
    machine: &Machine,
    state: &State,
    current: &Generation,
    offer: &Offer,
    options: &Options,
) -> Result<Choice, Fault> {
    let mut choice = Choice::new(current.clone(), offer.generation(current));
    if let Some(only) = &options.only {
        if choice
            .offered
            .scope(only)
            .or(choice.base.scope(only))
            .is_none()
        {
            return Err(anyhow::anyhow!("this host is not in the environment `{only}`").into());
        }
        choice.only(only);
    }
    if !options.force {
        let skipped = [Cause::Check, Cause::Validator]
            .into_iter()
            .filter(|_| options.skip_checks);
        let retried: Vec<Cause> = skipped
            .chain(options.await_confirmation.then_some(Cause::Unconfirmed))
            .collect();
        choice.leave_out_declined(state, &retried);
    }
    if !choice.changes_nothing(current) {
        let checked = release::check(machine, offer.open.bundle.os.as_deref());
        checked.map_err(|error| Fault {
            cause: Cause::Bundle,
            ..error.into()
        })?;
    }
    Ok(choice)
}

/// Version 0.1.0 kept the time limit only among the settings, which are about to be replaced.
fn keep_time_limit(
    machine: &Machine,
    state: &State,
    current: &mut Generation,
    choice: &mut Choice,
) -> anyhow::Result<()> {
    if let Some(settings) = &state.settings
        && current
            .scopes
            .iter()
            .any(|stored| stored.script_timeout.is_none())
    {
        for stored in &mut current.scopes {
            stored.script_timeout.get_or_insert(settings.script_timeout);
        }
        machine.save(&Generation::file(current.number), current)?;
        choice.base = current.clone();
    }
    Ok(())
}

/// Takes over the site's settings, and forgets what was known of offers that are gone.
fn adopt_settings(state: &mut State, offer: &Offer, choice: &Choice) {
    state.settings = Some(offer.open.bundle.settings.clone());
    state
        .declined
        .retain(|it| it.content == choice.offered.content(&it.environment));
    if state
        .phase
        .prepared()
        .is_some_and(|prepared| prepared != choice.wanted().identity())
    {
        state.phase.forget_prepared();
    }
    let differing = choice.base.differences(&choice.offered);
    state
        .phase
        .end_waits(|environment| !differing.contains(environment));
}

/// An offer that changes nothing on the host may still have other peers to wait for, and other links.
fn amend_current(
    machine: &Machine,
    current: &mut Generation,
    choice: &Choice,
) -> anyhow::Result<()> {
    let wanted = choice.wanted();
    if wanted.identity() == current.identity() && current.number != 0 {
        let amended = Generation {
            bundle: wanted.bundle.or(current.bundle),
            scopes: wanted.scopes,
            ..current.clone()
        };
        if amended != *current {
            machine.save(&Generation::file(amended.number), &amended)?;
            *current = amended;
        }
    }
    Ok(())
}

/// A run fails as long as something that it was asked to take is waiting for its next try.
fn postponed_failure(state: &State, choice: &Choice, options: &Options) -> Option<Fault> {
    let is_postponed = |name: &String| {
        choice.left_out.contains(name) && options.only.as_ref().is_none_or(|it| it == name)
    };
    let failure = choice
        .declined(state)
        .filter(|it| is_postponed(&it.environment))
        .find_map(|it| it.failure.as_ref())?;
    let message = match failure.cause {
        Some(Cause::Unconfirmed) => format!(
            "{}; use `imprint poke` or --force to try again",
            failure.error
        ),
        _ => format!(
            "{}; the next try is after {}, or use --force",
            failure.error,
            clock::show(failure.retry_at)
        ),
    };
    Some(Fault::new(
        Blame::Nobody,
        failure.cause.unwrap_or(Cause::Bundle),
        message,
    ))
}

/// The goal that a switch would have now. It changes nothing but the store and what the host trusts.
pub fn goal<'a>(
    session: &Session,
    options: &Options,
    offer: &'a mut Option<Offer>,
) -> Result<Goal<'a>, Fault> {
    let Session {
        host,
        state,
        current,
        ..
    } = session;
    let (polled, choice) = host.remote.mirrors.with_retries(|| {
        let polled = poll::poll(host.machine, &host.remote)?;
        choose_and_download(host, state, current, &polled, options).map(|choice| (polled, choice))
    })?;
    let choice = choice?;
    for declined in choice
        .declined(state)
        .filter(|it| choice.left_out.contains(&it.environment))
    {
        let why = if declined.failure.is_some() {
            "has failed"
        } else {
            "was rolled back"
        };
        output::progress(format!(
            "the mirror's version {why}, and is left out; --force would take it"
        ));
    }
    if let Some(scheduled) = window::schedule(host.machine, state, &choice, &polled)?
        && !options.force
    {
        let note = window::describe(scheduled);
        output::progress(format!("{note}; --force would take it now"));
    }
    Ok(choice.goal(
        current,
        Purpose::Repair,
        &offer.insert(polled).open.deliveries,
    ))
}
