//! Reading what `systemctl show` says of a unit.

use crate::resources::services::init::{
    Activity, Daemon, SETTLING_AFTER_RELOAD, SETTLING_AFTER_START, Starter, Status,
};
use std::collections::HashMap;
use std::time::Duration;

pub const PROPERTIES: &str = "--property=Id,Names,LoadState,ActiveState,SubState,UnitFileState,Type,RemainAfterExit,\
    Triggers,TriggeredBy,NRestarts,Result,ExecMainStatus,ConditionResult,ConditionTimestampMonotonic,\
    ActiveEnterTimestampMonotonic,StateChangeTimestampMonotonic";
/// What [`Unit::daemon`] needs besides those.
pub const DAEMON_PROPERTIES: &str =
    "--property=InactiveExitTimestampMonotonic,ExecReload,Job,Transient";
/// A service that has crashed once is watched for longer, to see whether it keeps doing so.
const SETTLING_AFTER_CRASH: Duration = Duration::from_secs(10);

/// The properties of one unit.
pub struct Unit<'a>(HashMap<&'a str, &'a str>);

pub fn parse(text: &str) -> Vec<Unit<'_>> {
    let blocks = text.split("\n\n").filter(|block| !block.trim().is_empty());
    blocks
        .map(|block| {
            Unit(
                block
                    .lines()
                    .filter_map(|line| line.split_once('='))
                    .collect(),
            )
        })
        .collect()
}

/// A unit's name as people write it, without `.service`.
pub fn short_name(unit: &str) -> String {
    unit.strip_suffix(".service").unwrap_or(unit).to_owned()
}

impl<'a> Unit<'a> {
    pub fn id(&self) -> &'a str {
        self.get("Id")
    }

    pub fn file_state(&self) -> &'a str {
        self.get("UnitFileState")
    }

    pub fn triggered_by(&self) -> impl Iterator<Item = &'a str> {
        self.get("TriggeredBy").split_whitespace()
    }

    pub fn triggers(&self) -> impl Iterator<Item = &'a str> {
        self.get("Triggers").split_whitespace()
    }

    /// systemd calls such a unit active for as long as its script has not been told to stop.
    pub fn is_unwatched_script(&self) -> bool {
        self.file_state() == "generated"
            && self.get("SubState") == "exited"
            && self.get("Type") == "forking"
    }

    /// `None` for a job, and for a unit that has no file.
    pub fn daemon(&self, now: Duration) -> Option<Daemon> {
        let status = self.status(std::iter::empty(), now);
        if self.get("Type") == "oneshot"
            || self.get("Transient") == "yes"
            || status.starter == Starter::Timer
        {
            return None;
        }
        let is_sound = match status.activity {
            Activity::Running => status.restarts == 0 || status.settles_in.is_zero(),
            _ => self.get("ActiveState") == "inactive",
        };
        let reload = self.get("ExecReload").rsplit(" ; ");
        let reloaded_by = reload
            .filter_map(|field| field.strip_prefix("pid=")?.parse().ok())
            .next();
        Some(Daemon {
            is_steady: is_sound && matches!(self.get("Job"), "" | "0"),
            has_trigger: self.triggered_by().next().is_some() || self.id().starts_with("user@"),
            started_at: self
                .get("InactiveExitTimestampMonotonic")
                .parse()
                .unwrap_or(0),
            reloaded_by: reloaded_by.filter(|pid| *pid != 0),
            status,
        })
    }

    /// `others` are the units that may trigger it or that it triggers, and `now` is the monotonic clock.
    pub fn status(
        &self,
        others: impl Iterator<Item = &'a Unit<'a>> + Clone,
        now: Duration,
    ) -> Status {
        let mut triggered = others
            .clone()
            .filter(|it| self.triggers().any(|id| id == it.id()));
        let unloadable = self
            .unloadable()
            .or_else(|| triggered.find_map(Unit::unloadable));
        let names = |key| self.get(key).split_whitespace().map(short_name).collect();
        Status {
            name: short_name(self.id()),
            aliases: names("Names"),
            exists: self.get("LoadState") != "not-found",
            unloadable,
            activity: self.activity(),
            enabled: None,
            starter: self.starter(others),
            triggers: names("Triggers"),
            restarts: self.get("NRestarts").parse().unwrap_or(0),
            settles_in: self.settles_in(now),
        }
    }

    fn unloadable(&self) -> Option<String> {
        matches!(self.get("LoadState"), "bad-setting" | "error").then(|| self.id().to_owned())
    }

    fn activity(&self) -> Activity {
        match self.get("ActiveState") {
            "active" => Activity::Running,
            "activating" if self.get("SubState").starts_with("auto-restart") => {
                Activity::Restarting
            }
            "activating" | "reloading" | "refreshing" => Activity::Starting,
            "failed" => Activity::Failed(match self.get("Result") {
                "exit-code" => format!("it exited with status {}", self.get("ExecMainStatus")),
                "signal" | "core-dump" => {
                    format!("it was killed by signal {}", self.get("ExecMainStatus"))
                }
                "start-limit-hit" => "it keeps restarting".to_owned(),
                result => format!("systemd reports `{result}`"),
            }),
            _ if self.get("ConditionResult") == "no"
                && self.get("ConditionTimestampMonotonic") != "0"
                && self.is_daemon() =>
            {
                Activity::Failed("a condition of its unit is not met".to_owned())
            }
            _ => Activity::Stopped,
        }
    }

    fn starter(&self, others: impl Iterator<Item = &'a Unit<'a>>) -> Starter {
        let triggers: Vec<&Unit> = others
            .filter(|it| it.triggers().any(|id| id == self.id()))
            .collect();
        let has_timer = self
            .triggered_by()
            .chain(triggers.iter().map(|it| it.id()))
            .any(|id| id.ends_with(".timer"));
        let is_on_demand = triggers.iter().any(|it| it.activity() == Activity::Running);
        match (self.is_daemon(), has_timer, is_on_demand) {
            (false, false, false) => Starter::Oneshot,
            (false, _, _) => Starter::Never,
            (true, true, _) => Starter::Timer,
            (true, false, true) => Starter::Demand,
            (true, false, false) => Starter::Init,
        }
    }

    /// A oneshot that remains active, as a firewall's does, is started and reloaded like a daemon.
    fn is_daemon(&self) -> bool {
        self.get("Type") != "oneshot" || self.get("RemainAfterExit") == "yes"
    }

    /// Goes by the unit's own timestamps, so it also covers a restart by one of the site's scripts.
    fn settles_in(&self, now: Duration) -> Duration {
        let has_process = self.id().ends_with(".service") && self.get("SubState") != "exited"
            || self.is_unwatched_script();
        let after_start = if matches!(self.get("NRestarts"), "" | "0") {
            SETTLING_AFTER_START
        } else {
            SETTLING_AFTER_CRASH
        };
        let left = |key, settling: Duration| {
            let time = Duration::from_micros(self.get(key).parse().unwrap_or(0));
            // A time in the future is of another clock, and says nothing.
            now.checked_sub(time)
                .map_or(Duration::ZERO, |age| settling.saturating_sub(age))
        };
        let since_start = left("ActiveEnterTimestampMonotonic", after_start);
        let since_reload = left("StateChangeTimestampMonotonic", SETTLING_AFTER_RELOAD);
        if has_process {
            since_start.max(since_reload)
        } else {
            Duration::ZERO
        }
    }

    fn get(&self, key: &str) -> &'a str {
        self.0.get(key).copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status of `app`, with these properties, beside the other units, 100 seconds after boot.
    fn status(text: &str) -> Status {
        let text = format!("Id=app.service {text}")
            .replace(" | ", "\n\n")
            .replace(' ', "\n");
        let units = parse(&text);
        units[0].status(units.iter(), Duration::from_secs(100))
    }

    #[test]
    fn only_a_trigger_that_is_in_use_takes_a_daemon_over() {
        for (text, expected) in [
            ("Type=simple", Starter::Init),
            ("Type=oneshot RemainAfterExit=yes", Starter::Init),
            ("Type=oneshot", Starter::Oneshot),
            ("Type=oneshot TriggeredBy=app.timer", Starter::Never),
            (
                "Type=simple | Id=night.timer Triggers=app.service ActiveState=inactive",
                Starter::Timer,
            ),
            (
                "Type=notify | Id=app.socket Triggers=app.service ActiveState=active",
                Starter::Demand,
            ),
            (
                "Type=notify | Id=app.socket Triggers=app.service ActiveState=inactive",
                Starter::Init,
            ),
            (
                "Type=notify | Id=other.socket Triggers=other.service ActiveState=active",
                Starter::Init,
            ),
        ] {
            assert_eq!(status(text).starter, expected, "{text}");
        }
    }

    #[test]
    fn a_young_process_has_yet_to_settle() {
        for (text, milliseconds) in [
            ("ActiveEnterTimestampMonotonic=99500000", 1500),
            ("ActiveEnterTimestampMonotonic=90000000", 0),
            (
                "ActiveEnterTimestampMonotonic=1 StateChangeTimestampMonotonic=99900000",
                900,
            ),
            ("ActiveEnterTimestampMonotonic=97000000 NRestarts=1", 7000),
            ("ActiveEnterTimestampMonotonic=99500000 SubState=exited", 0),
            ("ActiveEnterTimestampMonotonic=500000000", 0),
        ] {
            assert_eq!(status(text).settles_in.as_millis(), milliseconds, "{text}");
        }
    }
}
