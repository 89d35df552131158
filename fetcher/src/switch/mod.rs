//! `fetch switch`: poll, take what the mirror offers, and otherwise keep the host as it should be.

mod attempt;
pub mod choice;

use crate::download::Download;
use crate::poll::{self, Offer};
use crate::session::Session;
use crate::state::generation::Generation;
use crate::state::stamps::Stamps;
use crate::system::os;
use crate::transition::{Goal, Purpose};
use crate::{clock, say, upgrade};
use anyhow::{Result, bail, ensure};
use choice::Choice;
use imprint_format::bundle::Deliveries;

const REBOOT_FILE: &str = ".reboot";

#[derive(Default)]
pub struct Options {
    /// Take the offer even if it was rolled back or has failed, and trust no cache.
    pub force: bool,
    pub only: Option<String>,
    /// The mirror is an exported file.
    pub offline: bool,
}

/// Leaves in `offer` what the mirror had, whether or not the host took it.
pub fn switch(session: &mut Session, options: &Options, offer: &mut Option<Offer>) -> Result<()> {
    let (host, machine) = (session.host, session.host.machine);
    if session.state.hold.is_some() {
        *offer = say::warn_if_failed(poll::poll(machine, &host.token, &host.mirrors));
        return Ok(());
    }
    let reboot = machine.settings_path(REBOOT_FILE);
    let is_rebooted = machine.disk.has(&reboot)?;
    if options.force {
        Stamps::default().save(machine, None)?;
    }
    let mut upgraded = Ok(());
    let chosen = host.mirrors.with_retries(|| {
        let offer = offer.insert(poll::poll(machine, &host.token, &host.mirrors)?);
        upgraded = upgrade::take(host, offer, options.force || is_rebooted, options.offline);
        choose(session, offer, options)
    });
    let (mut choice, offer) = match (chosen, offer.as_ref()) {
        (Ok(choice), Some(offer)) => (choice, offer),
        (chosen, _) => {
            say::warn_if_failed(attempt::settle(session, &Deliveries::new(), false));
            return chosen.map(drop);
        }
    };
    let deliveries = &offer.open.deliveries;
    let is_current = |session: &Session, choice: &Choice| {
        choice.wanted().identity() == session.current.identity()
    };
    // What a crash left unchecked must not become the generation to fall back on.
    if session.state.fallback.is_some()
        && !session.state.is_waiting()
        && !is_current(session, &choice)
    {
        say::warn_if_failed(attempt::settle(session, deliveries, false));
        session.recover()?;
        choice = choose(session, offer, options)?;
    }
    adopt(session, offer, &choice)?;
    if options.force {
        Download { host, deliveries }.mend_all()?;
    }

    let every = offer
        .open
        .bundle
        .settings
        .rerun_every
        .filter(|_| session.state.current != 0);
    let rerun = is_rebooted
        || every.is_some_and(|every| clock::now().abs_diff(session.state.rerun_at) >= every);
    let is_asked_for = |name: &String| {
        choice.aside.contains(name) && options.only.as_ref().is_none_or(|it| it == name)
    };
    let earlier = choice
        .objections(&session.state)
        .filter(|it| is_asked_for(&it.environment))
        .find_map(|it| it.failure.clone());
    let result = if is_current(session, &choice) {
        attempt::settle(session, deliveries, rerun)
    } else {
        attempt::attempt(session, choice, deliveries, rerun)
    };
    if is_rebooted {
        machine.disk.remove(&reboot)?;
    }
    result.and(upgraded)?;
    if let Some(failure) = earlier {
        bail!(
            "{}; the next try is after {}, or use --force",
            failure.error,
            clock::show(failure.retry_at)
        );
    }
    Ok(())
}

/// Decides what to take of `offer`, and downloads it.
fn choose(session: &Session, offer: &Offer, options: &Options) -> Result<Choice> {
    let host = session.host;
    let mut choice = Choice::new(session.current.clone(), offer.generation(&session.current));
    if let Some(only) = &options.only {
        let is_known = choice
            .offered
            .share(only)
            .or(choice.base.share(only))
            .is_some();
        ensure!(is_known, "this host is not in the environment `{only}`");
        choice.only(only);
    }
    if !options.force {
        choice.heed(&session.state);
    }
    let wanted = choice.wanted();
    if wanted.identity() != session.current.identity() {
        os::check(host.machine, offer.open.bundle.os.as_deref())?;
        Download {
            host,
            deliveries: &offer.open.deliveries,
        }
        .generation(&wanted, &Stamps::load(host.machine))?;
    }
    Ok(choice)
}

/// Takes over what is new in the offer but changes nothing on the host: settings, waits and links.
fn adopt(session: &mut Session, offer: &Offer, choice: &Choice) -> Result<()> {
    let (state, wanted) = (&mut session.state, choice.wanted());
    state.settings = Some(offer.open.bundle.settings.clone());
    state
        .declined
        .retain(|it| it.content == choice.offered.content(&it.environment));
    if state.prepared != Some(wanted.identity()) {
        state.prepared = None;
    }
    let differing = choice.base.differences(&choice.offered);
    state
        .waiting
        .retain(|environment| differing.contains(environment));
    if wanted.identity() == session.current.identity() && session.current.number != 0 {
        let bundle = wanted.bundle.or(session.current.bundle);
        let amended = Generation {
            bundle,
            shares: wanted.shares,
            ..session.current.clone()
        };
        if amended != session.current {
            session
                .host
                .machine
                .save(&Generation::file(amended.number), &amended)?;
            session.current = amended;
        }
    }
    Ok(())
}

/// The goal that a switch would have now. It changes nothing but the store and what the host believes.
pub fn preview<'a>(
    session: &Session,
    options: &Options,
    offer: &'a mut Option<Offer>,
) -> Result<Goal<'a>> {
    let host = session.host;
    let choice = host.mirrors.with_retries(|| {
        choose(
            session,
            offer.insert(poll::poll(host.machine, &host.token, &host.mirrors)?),
            options,
        )
    })?;
    let Some(offer) = offer else {
        bail!("the mirror offers nothing")
    };
    for environment in choice
        .objections(&session.state)
        .filter(|it| choice.aside.contains(&it.environment))
    {
        let why = if environment.failure.is_some() {
            "has failed"
        } else {
            "was rolled back"
        };
        say::progress(format!(
            "the mirror's version {why}, and is left out; --force would take it"
        ));
    }
    let (wanted, deliveries) = (choice.wanted(), &offer.open.deliveries);
    Ok(if wanted.identity() == session.current.identity() {
        Goal::existing(Purpose::Repair, session.current.clone(), deliveries)
    } else {
        Goal {
            is_new: true,
            base: session.current.number,
            ..Goal::existing(Purpose::Switch, wanted, deliveries)
        }
    })
}
