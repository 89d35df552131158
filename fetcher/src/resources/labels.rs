//! SELinux labels. A new path is made under another name, so the rules for its own have not been applied.

use crate::files::plan::Plan;
use crate::os::machine::{Machine, Mode};
use crate::os::output;
use crate::os::process::Program;
use crate::state::Owed;
use std::io;

/// Owes a label to each path that `plan` creates.
pub fn add_owed(machine: &Machine, plan: &Plan, owed: &mut Owed) {
    if machine.mode == Mode::Live && machine.has("/sys/fs/selinux/enforce") {
        let created = plan
            .changes
            .iter()
            .filter(|it| !it.after.is_absent() && !it.before.has_kind_of(&it.after.body));
        owed.labels
            .extend(created.map(|change| change.path.to_string()));
    }
}

/// Gives the labels that are owed.
pub fn apply(machine: &Machine, owed: &mut Owed) -> io::Result<()> {
    let paths = std::mem::take(&mut owed.labels);
    if !paths.is_empty() {
        let list: String = paths.iter().flat_map(|path| [path, "\n"]).collect();
        let restorecon = Program::tool(machine, "restorecon", &["-i", "-f", "-"]).input(list);
        output::warn_if_failed(restorecon.run()?.checked());
    }
    Ok(())
}
