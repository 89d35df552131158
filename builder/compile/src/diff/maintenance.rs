//! Changes to `window`, `switch` and `reboot`, and switches that a window will hold back.

use super::{Action, Change, Kind};
use imprint_format::bundle::Bundle;
use imprint_format::maintenance::Maintenance;
use serde_json::{Map, Value};

/// The fields of a host that show its maintenance, in the words of the site.
pub(super) fn fields(maintenance: &Maintenance) -> Map<String, Value> {
    let Maintenance {
        window,
        switch_in_window,
        reboot,
        pools,
        overdue,
    } = maintenance;
    let mut fields = Map::new();
    let mut add = |name: String, value: Option<String>| {
        fields.extend(value.map(|value| (name, value.into())));
    };
    add("window".into(), window.as_ref().map(|it| it.text.clone()));
    add(
        "switch".into(),
        switch_in_window.then(|| "in_window".into()),
    );
    add("reboot".into(), reboot.then(|| "when_needed".into()));
    add("overdue".into(), overdue.map(|it| it.to_string()));
    for pool in pools {
        let turns = format!(
            "{} at a time, host list {}",
            pool.limit,
            pool.digest.short()
        );
        add(format!("reboots of {}", pool.role), Some(turns));
    }
    fields
}

/// Says so if the `changes` of a host will wait for its window.
pub(super) fn held_back(old: &Bundle, new: &Bundle, changes: &[Change]) -> Option<Change> {
    let maintenance = new.settings.maintenance.as_ref()?;
    let window = maintenance.window.as_ref()?;
    // A host's settings hold at once, and its first switch does not wait.
    let switches = changes.iter().any(|change| change.kind != Kind::Host);
    let name = format!("the switch itself, in the window {}", window.text);
    (maintenance.switch_in_window && switches && !old.scopes.is_empty()).then(|| Change {
        certain: changes.iter().any(|change| change.certain),
        ..Change::new(Kind::Run, name, Action::Added)
    })
}
