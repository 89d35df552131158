//! What a transition would do, without doing any of it.

use super::goal::{self, Goal};
use super::owed;
use super::session::Session;
use crate::files::journal;
use crate::files::plan::{Change, Plan};
use crate::files::target::Target;
use crate::os::node::{Body, Node};
use crate::os::output;
use crate::resources::scripts::steps::{self, Standing};
use crate::resources::{self, Outlook, scripts};
use crate::state::fault::Fault;
use crate::state::history::LoggedChange;
use crate::state::stamps::Stamps;
use crate::state::store::{Content, Store};
use anyhow::{Result, anyhow};
use imprint_common::diff;
use imprint_format::checkin::StepState;
use serde::Serialize;

const MAX_DIFF_BYTES: u64 = 512 << 10;
/// These hold password hashes, whether or not the site calls them secret.
const SHADOW_FILES: [&str; 2] = ["/etc/shadow", "/etc/gshadow"];

/// How much to say of each changed path.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Paths,
    Diffs,
}

/// The result of a dry run.
#[derive(Serialize)]
pub struct DryRun {
    pub changes: Vec<Described>,
    /// In the order in which they would happen.
    pub actions: Vec<String>,
}

/// One path that would change.
#[derive(Serialize)]
pub struct Described {
    #[serde(flatten)]
    pub change: LoggedChange,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// Plans the transition to `goal`, whose packs are in the store. It reads each file whose stamp differs.
pub fn dry_run(
    session: &Session,
    mut goal: Goal,
    stamps: Stamps,
    detail: Detail,
) -> Result<DryRun, Fault> {
    let Session {
        host,
        state,
        current,
        ..
    } = session;
    if journal::is_unfinished(host.machine)? {
        return Err(anyhow!("a commit was interrupted; `fetch recover` finishes it").into());
    }
    let (mut files, target) = goal.open_files(&host.store, state, current, stamps)?;
    let plan = goal
        .survey(&host.store, state, current, &mut files, &target)?
        .plan;
    plan.warnings.iter().for_each(output::warning);
    let describe = |change: &Change| {
        let diff = (detail == Detail::Diffs)
            .then(|| diff(&host.store, change))
            .transpose()?;
        Ok(Described {
            change: LoggedChange {
                saved: None,
                ..change.logged()
            },
            diff,
        })
    };
    let changes = plan.changes.iter().map(describe).collect::<Result<_>>()?;
    Ok(DryRun {
        changes,
        actions: actions(session, &goal, &target, &plan)?,
    })
}

/// All that would run, in words.
fn actions(
    session: &Session,
    goal: &Goal,
    target: &Target,
    plan: &Plan,
) -> Result<Vec<String>, Fault> {
    let Session {
        host,
        state,
        current,
        ..
    } = session;
    let changes = goal::changes(plan, state);
    let due = goal.due(current, &changes);
    let mut state = (**state).clone();
    owed::schedule_start_load(&mut state, goal, &due);
    let state = owed::after_commit(host.machine, &state, current, goal, target, plan);
    let outlook = Outlook {
        machine: host.machine,
        generation: &goal.generation,
        course: goal.course(current),
        download: &host.download(goal.deliveries),
        state: &session.state,
        due: &due,
        owed: &state.owed,
    };
    let previews = resources::KINDS.iter().map(|kind| kind.preview(&outlook));
    let previews: Vec<_> = previews.collect::<Result<_, Fault>>()?;

    let mut actions = Vec::new();
    actions.extend(
        due.removed_roles()
            .iter()
            .map(|(_, role)| format!("uninstall the role {role}")),
    );
    actions.extend(
        due.added_roles()
            .iter()
            .map(|(_, role)| format!("install the role {role}")),
    );
    actions.extend(
        previews
            .iter()
            .flat_map(|preview| preview.before_commit.iter().cloned()),
    );
    for name in if goal.is_new {
        &["pre", "fix", "post"][..]
    } else {
        &["pre", "post"]
    } {
        for (scope, files) in goal.generation.declarations().zip(&target.scopes) {
            let layers = due
                .layers(&scope.environment)
                .into_iter()
                .filter(|(it, _)| files.has_script(&it.name, name));
            actions.extend(layers.map(|(it, _)| {
                scripts::title(scope, &format!("run the {name} script of {}", it.name))
            }));
        }
    }
    actions.extend(
        previews
            .iter()
            .flat_map(|preview| preview.after_commit.iter().cloned()),
    );
    for scope in goal.generation.declarations() {
        let steps = steps::reports(&state, scope, Standing::Committed).into_iter();
        let steps = steps.filter(|step| step.state != StepState::Completed);
        actions.extend(
            steps.map(|step| scripts::title(scope, &format!("run the step {}", step.name))),
        );
        let checks = scope
            .checks
            .iter()
            .filter(|_| state.owed.checks.contains(&scope.environment));
        actions.extend(
            checks.map(|check| scripts::title(scope, &format!("run the check {}", check.name))),
        );
    }
    actions.extend(
        previews
            .into_iter()
            .flat_map(|preview| preview.once_confirmed),
    );
    Ok(actions)
}

fn diff(store: &Store, change: &Change) -> Result<String> {
    let before = &change.before;
    let after = &change.after;
    let path = change.path.as_str();
    let mut text = String::new();
    if !before.has_kind_of(&after.body) || before.attrs != after.attrs || before.digest().is_none()
    {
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
        Some(content) => store
            .read(content)
            .map(|bytes| diff::as_text(&bytes).map(str::to_owned)),
        None => Ok(Some(String::new())),
    };
    let Some((old, new)) = read(change.old.as_ref())?.zip(read(change.new.as_ref())?) else {
        return Ok(text + "  its content is binary or large, and differs\n");
    };
    Ok(format!(
        "{text}--- a{path}\n+++ b{path}\n{}",
        diff::unified(&old, &new)
    ))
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
