//! The commands that change how `fetch` itself behaves on a host.

use super::{Exit, Format};
use crate::os::machine::Machine;
use crate::os::{clock, links, output};
use crate::remote::enroll;
use crate::resources::schedule::{self, Restart};
use crate::state::history::{Event, EventKind};
use crate::state::{Hold, gc, reserve};
use crate::switch::report;
use crate::switch::session::{Host, Session};
use anyhow::Context;
use imprint_format::token::{MAX_TOKEN_BYTES, Token};
use std::io::{IsTerminal, Read};

pub fn enroll(machine: &Machine, format: Format) -> Exit {
    if std::io::stdin().is_terminal() {
        output::progress("paste the token from `imprint enroll`, then press Enter and Ctrl-D");
    }
    let mut text = String::new();
    std::io::stdin()
        .take(MAX_TOKEN_BYTES)
        .read_to_string(&mut text)
        .context("cannot read a token from standard input")?;
    let token = Token::parse(&text)?;
    enroll::enroll(machine, &token)?;
    format.done(&format!("enrolled as {} of {}", token.host, token.fleet()))
}

pub fn hold(host: &Host, reason: &str, format: Format) -> Exit {
    let mut session = Session::open(host)?;
    let reason = if reason.trim().is_empty() {
        "no reason given"
    } else {
        reason
    };
    session.state.hold = Some(Hold {
        reason: reason.to_owned(),
        since: clock::now(),
    });
    record_and_report(
        session,
        EventKind::Hold,
        &format!("held until `fetch resume`: {reason}"),
        format,
    )
}

pub fn resume(host: &Host, format: Format) -> Exit {
    let mut session = Session::open(host)?;
    match session.state.hold.take() {
        Some(_) => record_and_report(session, EventKind::Resume, "the hold is over", format),
        None if session.state.declined.iter().any(|it| it.failure.is_none()) => {
format.done("there is no hold, but the host was rolled back; `fetch switch --force` takes what the mirror offers")
}
None => format.done("there is no hold"),
    }
}

/// Saves the state, on a full disk too, and tells the fleet.
fn record_and_report(mut session: Session, kind: EventKind, message: &str, format: Format) -> Exit {
    let host = session.host;
    reserve::release_if_short(host.machine)?;
    session.state.save()?;
    Event::new(kind, session.state.current, message).log(host.machine);
    let trouble = report::mirror_trouble(host).filter(|_| session.state.hold.is_none());
    report::finish_run(
        &session,
        host.cached_offer().as_ref(),
        trouble.as_ref(),
        Vec::new(),
    )?;
    format.done(message)
}

pub fn accept(host: &Host, path: &str, format: Format) -> Exit {
    let mut session = Session::open(host)?;
    if !session
        .state
        .disputed
        .accept(&links::follow(&host.machine.disk, path)?)
    {
        return Err(anyhow::anyhow!("{path} has no lines that are in doubt").into());
    }
    record_and_report(
        session,
        EventKind::Notice,
        &format!("accepted the lines of {path} as the host's own"),
        format,
    )
}

pub fn gc(host: &Host, options: &gc::Options, format: Format) -> Exit {
    let session = Session::open(host)?;
    let collected = gc::collect(&host.store, &session.state, &session.current, options)?;
    let verb = if options.dry_run {
        "would remove"
    } else {
        "removed"
    };
    let generations = output::count(collected.generations.len(), "generation");
    let files = output::count(collected.files, "file");
    format.print(
        &format!("{verb} {generations}: {files}, {} bytes", collected.bytes),
        &collected,
    )
}

pub fn install(host: &Host, format: Format) -> Exit {
    let mut session = Session::open(host)?;
    let message = schedule::install(host.machine, &session.state, Restart::Always)?;
    session.state.scheduled = true;
    session.state.save()?;
    format.done(&message)
}

pub fn uninstall(host: &Host, format: Format) -> Exit {
    let mut session = Session::open(host)?;
    schedule::remove(host.machine, &session.state)?;
    session.state.scheduled = false;
    session.state.save()?;
    format.done("the schedule is removed")
}
