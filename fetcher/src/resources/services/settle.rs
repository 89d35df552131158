//! Seeing whether services stay up. That the command which started one succeeded does not show it.

use super::init::{Activity, InitSystem, Starter, Status};
use crate::state::fault::Fault;
use std::time::{Duration, Instant};

/// systemd's own default limit on a start.
const LONGEST_WATCH: Duration = Duration::from_secs(90);
/// How long a service may stay down before the init system has brought it back.
const LONGEST_OUTAGE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq)]
enum Finding {
    Up,
    Down(String),
    /// It is too early to say.
    LookAgainIn(Duration),
}

/// Watches `services`, which have just been looked at, all at once until each has settled.
/// Returns the names of those that are down, and why.
pub fn watch(init: &dyn InitSystem, services: Vec<Status>) -> Result<Vec<(String, String)>, Fault> {
    let started = Instant::now();
    let mut down = Vec::new();
    // Each with its count of restarts at the first look.
    let mut watched: Vec<(u32, Status)> =
        services.into_iter().map(|it| (it.restarts, it)).collect();
    loop {
        let mut pause = Duration::ZERO;
        watched.retain(
            |(restarts, status)| match judge(status, *restarts, started.elapsed()) {
                Finding::Up => false,
                Finding::Down(why) => {
                    down.push((status.name.clone(), why));
                    false
                }
                Finding::LookAgainIn(time) => {
                    pause = pause.max(time);
                    true
                }
            },
        );
        if watched.is_empty() {
            return Ok(down);
        }
        std::thread::sleep(pause.min(LONGEST_PAUSE));
        let names: Vec<&str> = watched
            .iter()
            .map(|(_, status)| status.name.as_str())
            .collect();
        let statuses = init.statuses(&names)?;
        for ((_, status), now) in watched.iter_mut().zip(statuses) {
            *status = Status {
                starter: status.starter,
                ..now
            };
        }
    }
}

fn judge(status: &Status, first_restarts: u32, elapsed: Duration) -> Finding {
    let down = |why: &str| Finding::Down(why.to_owned());
    // One restart may be an accident, such as a database that was not up yet.
    if status.restarts > first_restarts.max(1) {
        return down("it keeps restarting");
    }
    match &status.activity {
        Activity::Failed(why) => down(why),
        // One that is started on demand may exit when it is idle.
        Activity::Stopped if status.starter != Starter::Init => Finding::Up,
        Activity::Stopped => down("it has stopped"),
        Activity::Restarting if elapsed > LONGEST_OUTAGE => {
            down("it has died, and is waiting to be restarted")
        }
        Activity::Starting if elapsed > LONGEST_WATCH => down("it is still starting"),
        Activity::Restarting | Activity::Starting => Finding::LookAgainIn(LONGEST_PAUSE),
        Activity::Running | Activity::Unknown
            if status.settles_in.is_zero() || elapsed > LONGEST_WATCH =>
        {
            Finding::Up
        }
        Activity::Running | Activity::Unknown => Finding::LookAgainIn(status.settles_in),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_up_once_it_has_run_for_a_while_without_looping() {
        use {Activity::*, Starter::*};
        // The restarts at first and now, the seconds left to settle, and the seconds watched.
        for (activity, starter, [first, restarts, left, elapsed], expected) in [
            (Running, Init, [0, 0, 0, 0], "Up"),
            (Running, Init, [0, 0, 1, 0], "Look"),
            (Running, Init, [0, 1, 9, 1], "Look"),
            (Running, Init, [0, 1, 0, 11], "Up"),
            (Running, Init, [0, 2, 9, 1], "Down"),
            (Running, Init, [40, 40, 0, 0], "Up"),
            (Running, Init, [40, 41, 9, 3], "Down"),
            (Restarting, Init, [0, 0, 0, 1], "Look"),
            (Restarting, Init, [0, 0, 0, 6], "Down"),
            (Starting, Init, [0, 0, 0, 60], "Look"),
            (Starting, Init, [0, 0, 0, 91], "Down"),
            (Stopped, Init, [0, 0, 1, 0], "Down"),
            (Stopped, Demand, [0, 0, 1, 0], "Up"),
            (Failed("why".into()), Demand, [0, 0, 0, 0], "Down"),
            (Unknown, Init, [0, 0, 0, 0], "Up"),
        ] {
            let status = Status {
                activity,
                starter,
                restarts,
                settles_in: Duration::from_secs(left.into()),
                ..Status::default()
            };
            let finding = judge(&status, first, Duration::from_secs(elapsed.into()));
            assert!(
                format!("{finding:?}").starts_with(expected),
                "{finding:?} for {status:?}, {first}, {elapsed}"
            );
        }
    }
}
