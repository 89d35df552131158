//! SELinux labels. A new path is made under another name, so the rules for its own have not been applied.

use crate::files::plan::{Change, Plan};
use crate::os::machine::{Machine, Mode};
use crate::os::node::Body;
use crate::os::output;
use crate::os::process::Program;
use crate::state::Owed;
use std::io;

/// Owes a label to each path that `plan` creates.
pub fn add_owed(machine: &Machine, plan: &Plan, owed: &mut Owed) {
    if is_enabled(machine) {
        // A file or folder that replaces another takes over its label, and a link cannot.
        let is_link = |change: &Change| matches!(change.after.body, Body::Symlink(_));
        let created = plan.changes.iter().filter(|it| {
            !it.after.is_absent() && (is_link(it) || !it.before.has_kind_of(&it.after.body))
        });
        owed.labels
            .extend(created.map(|change| change.path.to_string()));
    }
}

/// Gives the labels that are owed.
pub fn apply(machine: &Machine, owed: &mut Owed) -> io::Result<()> {
    let paths = std::mem::take(&mut owed.labels);
    restore(machine, paths.iter().map(String::as_str))
}

/// Gives `paths` the labels that the policy has for them.
pub fn restore<'a>(machine: &Machine, paths: impl Iterator<Item = &'a str>) -> io::Result<()> {
    let list: String = paths.flat_map(|path| [path, "\n"]).collect();
    if !list.is_empty() && is_enabled(machine) {
        let restorecon = Program::tool(machine, "restorecon", &["-i", "-f", "-"]).input(list);
        output::warn_if_failed(restorecon.run()?.checked());
    }
    Ok(())
}

fn is_enabled(machine: &Machine) -> bool {
    machine.mode == Mode::Live && machine.has("/sys/fs/selinux/enforce")
}
