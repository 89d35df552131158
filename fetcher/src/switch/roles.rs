//! `uninstall` and `install`, for the roles that a host loses and gains.

use super::goal::Goal;
use super::session::Host;
use crate::files::target::Target;
use crate::resources::scripts::Runner;
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::stamps::Stamps;
use crate::state::{State, StateFile};
use imprint_format::bundle::Scope;
use imprint_format::due::{Changes, Due, PathList};
use std::collections::BTreeSet;

/// How the `install` scripts went.
#[derive(Default)]
pub struct Installed {
    /// Those that did not stop the transition.
    pub faults: Vec<Fault>,
    /// The environments and roles that those belong to.
    pub still_owed: BTreeSet<(String, String)>,
}

/// Runs `uninstall` from the generation `current`, and returns the faults that did not stop it.
///
/// A switch-back never uninstalls: that could destroy data that a role had adopted.
pub fn uninstall(
    host: &Host,
    state: &mut StateFile,
    current: &Generation,
    goal: &Goal,
) -> Result<Vec<Fault>, Fault> {
    let has_scripts = |scope: &Scope, role: &str| {
        let stored = current.scope(&scope.environment);
        scope
            .layers_of_role(role)
            .any(|layer| stored.is_some_and(|it| it.scripts.contains_key(layer)))
    };
    let nothing = Changes::default();
    let mut roles = goal.due(current, &nothing).removed_roles();
    roles.retain(|(scope, role)| {
        has_scripts(scope, role) && !goal.is_taken_back(&scope.environment)
    });
    if roles.is_empty() {
        return Ok(Vec::new());
    }
    host.download(goal.deliveries)
        .generation(current, &Stamps::load(host.machine))?;
    let target = Target::load(&host.store, current)?;
    target.hide_secrets(&host.store)?;

    let mut faults = Vec::new();
    for runner in host.script_setting().runners(current, &target).iter().rev() {
        for (scope, role) in roles
            .iter()
            .filter(|(scope, _)| scope.environment == runner.scope.environment)
        {
            for layer in scope
                .layers_of_role(role)
                .rev()
                .filter(|layer| runner.files.has_script(layer, "uninstall"))
            {
                state
                    .uninstalled
                    .insert((scope.environment.clone(), (*role).to_owned()));
                state.save()?;
                let paths: PathList = runner
                    .files
                    .items_of(layer)
                    .iter()
                    .map(|it| it.entry.path.to_string())
                    .collect();
                faults.extend(goal.tolerate(runner.script(layer, "uninstall", &paths))?);
            }
        }
    }
    Ok(faults)
}

/// Runs `install` for each role that is new, or that stays after its `uninstall` was begun.
pub fn install(
    state: &State,
    goal: &Goal,
    due: &Due,
    runners: &[Runner],
) -> Result<Installed, Fault> {
    let mut installed = Installed::default();
    for runner in runners {
        let environment = &runner.scope.environment;
        for role in &runner.scope.roles {
            let is_intact = |(holder, name): (&Scope, &str)| {
                !state
                    .uninstalled
                    .contains(&(holder.environment.clone(), name.to_owned()))
            };
            if due.former_holder(environment, role).is_some_and(is_intact) {
                continue;
            }
            for layer in runner.scope.layers_of_role(role) {
                let result =
                    runner.script(layer, "install", &due.paths_of_layer(environment, layer));
                if let Some(fault) = goal.tolerate(result)? {
                    installed.faults.push(fault);
                    installed
                        .still_owed
                        .insert((environment.clone(), role.clone()));
                }
            }
        }
    }
    Ok(installed)
}
