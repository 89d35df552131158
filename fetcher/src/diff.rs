//! What a transition would do, without doing any of it.

use crate::activate::{Changes, owed, steps};
use crate::files::Files;
use crate::node::{Body, Node};
use crate::plan::Change;
use crate::run::script::Runner;
use crate::session::Session;
use crate::state::history::Logged;
use crate::state::stamps::Stamps;
use crate::state::store::{Content, Store};
use crate::system::{packages, users};
use crate::transition::{self, Goal};
use crate::{journal, say};
use anyhow::{Result, ensure};
use imprint_format::action::Stage;
use imprint_format::checkin::StepState;
use serde::Serialize;

const MAX_DIFF_BYTES: u64 = 512 << 10;
/// These hold password hashes, whether or not the site calls them secret.
const SHADOW_FILES: [&str; 2] = ["/etc/shadow", "/etc/gshadow"];

#[derive(Serialize)]
pub struct Forecast {
    pub changes: Vec<Described>,
    /// In the order in which they would happen.
    pub actions: Vec<String>,
}

#[derive(Serialize)]
pub struct Described {
    #[serde(flatten)]
    pub change: Logged,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

pub fn forecast(
    session: &Session,
    mut goal: Goal,
    stamps: Stamps,
    with_diffs: bool,
) -> Result<Forecast> {
    let host = session.host;
    ensure!(
        !journal::is_unfinished(host.machine)?,
        "a commit was interrupted; `fetch recover` finishes it"
    );
    let (mut files, target) = Files::open(session, &mut goal, stamps)?;
    let plan = files.survey(&goal.generation, &target)?.plan;
    plan.warnings.iter().for_each(say::warning);

    let runners = transition::runners(host, &goal.generation, &target, 0);
    let changes = Changes::of(&plan, &goal.generation);
    let mut actions = transition::roles::forecast(session, &goal);
    actions.extend(users::forecast(host.machine, &goal.generation)?);
    actions.extend(packages::forecast(host.machine, &goal.generation)?);
    let scripts = |runner: &Runner, name: &str| {
        let layers = owed::due_layers(&session.current, &goal, runner, &changes).into_iter();
        let layers = layers.filter(|(layer, _)| runner.files.has_script(layer, name));
        layers
            .map(|(layer, _)| runner.title(&format!("run the {name} script of {layer}")))
            .collect::<Vec<_>>()
    };
    let names = if goal.is_new {
        &["pre", "fix", "post"][..]
    } else {
        &["pre", "post"]
    };
    actions.extend(
        names
            .iter()
            .flat_map(|name| runners.iter().flat_map(|runner| scripts(runner, name))),
    );
    let mut state = session.state.clone();
    steps::schedule(
        &mut state,
        &session.current,
        &goal,
        Stage::StartLoad,
        &changes,
    );
    owed::add(&mut state, &session.current, &goal, &runners, &plan);
    actions.extend(
        state
            .owed
            .services
            .iter()
            .map(|(name, nudge)| format!("{} the service {name}", say::word(nudge))),
    );
    for runner in &runners {
        let due = steps::reports(&state, runner.scope, true)
            .into_iter()
            .filter(|step| step.state != StepState::Completed);
        actions.extend(due.map(|step| runner.title(&format!("run the step {}", step.name))));
        let checks = runner
            .scope
            .checks
            .iter()
            .filter(|_| state.owed.checks.contains(&runner.scope.environment));
        actions.extend(checks.map(|check| runner.title(&format!("run the check {}", check.name))));
    }

    let describe = |change: &Change| {
        let diff = with_diffs.then(|| diff(&host.store, change)).transpose()?;
        Ok(Described {
            change: Logged {
                saved: None,
                ..change.logged()
            },
            diff,
        })
    };
    Ok(Forecast {
        changes: plan.changes.iter().map(describe).collect::<Result<_>>()?,
        actions,
    })
}

fn diff(store: &Store, change: &Change) -> Result<String> {
    let (before, after, path) = (&change.before, &change.after, change.path.as_str());
    let mut text = String::new();
    if !before.is_like(&after.body) || before.attrs != after.attrs || before.digest().is_none() {
        text = format!("  {} -> {}\n", summary(before), summary(after));
    }
    if before.digest() == after.digest() {
        return Ok(text);
    }
    if change.secret || SHADOW_FILES.contains(&path) {
        return Ok(text + "  its content is secret, and differs\n");
    }
    let read = |content: Option<&Content>| match content {
        Some(content) if content.size > MAX_DIFF_BYTES => Ok(None),
        Some(content) => store.read(content).map(|bytes| {
            String::from_utf8(bytes)
                .ok()
                .filter(|text| !text.contains('\0'))
        }),
        None => Ok(Some(String::new())),
    };
    let Some((old, new)) = read(change.old.as_ref())?.zip(read(change.new.as_ref())?) else {
        return Ok(text + "  its content is binary or large, and differs\n");
    };
    let mut options = diffy::DiffOptions::new();
    options
        .set_original_filename(format!("a{path}"))
        .set_modified_filename(format!("b{path}"));
    Ok(text + &options.create_patch(&old, &new).to_string())
}

fn summary(node: &Node) -> String {
    let attrs = format!(
        "{:04o} {}:{}",
        node.attrs.mode, node.attrs.uid, node.attrs.gid
    );
    match &node.body {
        Body::Absent => "nothing".to_owned(),
        Body::File(_) => format!("file {attrs}"),
        Body::Directory => format!("directory {attrs}"),
        Body::Symlink(target) => format!("link to {target}"),
        Body::Special => "special file".to_owned(),
    }
}
