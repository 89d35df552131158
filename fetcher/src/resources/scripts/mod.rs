//! A site's scripts and commands, run as "Script contract" in `SPEC.md` says.

pub mod checks;
pub mod fix;
pub mod steps;
pub mod validators;

use crate::files::target::{ScopeFiles, Target};
use crate::os::machine::{Machine, Mode};
use crate::os::node::Xattrs;
use crate::os::process::{Finished, Program};
use crate::os::{disk, output};
use crate::state::fault::{Blame, Fault};
use crate::state::generation::{Generation, StoredScope, digest_of};
use crate::state::store::Store;
use anyhow::{Result, ensure};
use imprint_format::action::Command;
use imprint_format::bundle::{GENERAL_SCOPE, Scope};
use imprint_format::checkin::Cause;
use imprint_format::due::PathList;
use std::ffi::OsString;

const WORK_FOLDER: &str = "cache/run";
/// Linux takes no variable above 128 KB, and other systems less.
const MAX_CHANGED_BYTES: usize = 32 << 10;
/// The site's default, for a generation that version 0.1.0 stored without its limit.
const USUAL_TIMEOUT: u64 = 30 * 60;
const STAGE_VARIABLE: &str = "IMPRINT_STAGE";
/// A script that stops `fetch` each time, as by rebooting, would otherwise be run for ever.
const MAX_INTERRUPTIONS: u64 = 2;

/// What all of a generation's scripts run with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub store: &'a Store<'a>,
    pub host_name: &'a str,
}

/// Runs what belongs to one scope.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    store: &'a Store<'a>,
    host_name: &'a str,
    /// In seconds, for a program that has no limit of its own.
    timeout: u64,
    pub scope: &'a Scope,
    pub files: &'a ScopeFiles,
}

impl<'a> Setting<'a> {
    /// Scripts get the time limit of the release that they came with.
    pub fn runner(self, stored: &'a StoredScope, files: &'a ScopeFiles) -> Runner<'a> {
        let timeout = stored.script_timeout.unwrap_or(USUAL_TIMEOUT);
        Runner {
            store: self.store,
            host_name: self.host_name,
            timeout,
            scope: &stored.scope,
            files,
        }
    }

    /// One for each scope of `generation`, whose packs list `target`.
    pub fn runners(self, generation: &'a Generation, target: &'a Target) -> Vec<Runner<'a>> {
        generation
            .scopes
            .iter()
            .zip(&target.scopes)
            .map(|(stored, files)| self.runner(stored, files))
            .collect()
    }
}

/// Whether the scope has anything of the site's own to run.
fn has_programs(stored: &StoredScope) -> bool {
    // Every field is named, so that whoever adds one to the format has to decide here what runs it.
    let Scope {
        steps,
        checks,
        validators,
        // These are kinds of `Resource`.
        groups: _,
        users: _,
        packages: _,
        services: _,
        // These are files.
        packs: _,
        pieces: _,
        wipe: _,
        sweep: _,
        // These only describe the rest.
        environment: _,
        roles: _,
        renamed: _,
        layers: _,
        secrets: _,
        content: _,
        catalogue: _,
        waits: _,
    } = &stored.scope;
    !(stored.scripts.is_empty() && steps.is_empty() && checks.is_empty() && validators.is_empty())
}

/// Refuses before anything has changed, if the generation has something to run that cannot be.
pub fn check_possible(machine: &Machine, generation: &Generation) -> Result<()> {
    if machine.mode == Mode::Chroot && generation.scopes.iter().any(has_programs) {
        ensure!(
            machine.disk.is_privileged(),
            "only root can run scripts chrooted; pass --no-chroot to run them outside"
        );
    }
    Ok(())
}

/// Such as "the step migrate (prod)".
pub fn title(scope: &Scope, what: &str) -> String {
    match scope.environment.as_str() {
        GENERAL_SCOPE => what.to_owned(),
        environment => format!("{what} ({environment})"),
    }
}

impl<'a> Runner<'a> {
    /// Runs the script `name` of a layer, if it has one.
    pub fn script(&self, layer: &str, name: &str, changed: &PathList) -> Result<(), Fault> {
        if !self.files.has_script(layer, name) {
            return Ok(());
        }
        let title = self.title(&format!("the {name} script of {layer}"));
        self.complete(
            &title,
            self.prepare_script(&title, layer, layer, name, changed)?,
        )
    }

    /// A program for the script `name` among the scripts of `source`, in the setting of `layer`.
    fn prepare_script(
        &self,
        title: &str,
        layer: &str,
        source: &str,
        name: &str,
        changed: &PathList,
    ) -> Result<Program<'a>> {
        let wants_stage = self.unpack(source)? || name == "fix";
        let program = Program::script(
            self.store.machine,
            title.to_owned(),
            self.visible(&format!("{}/{name}", self.scripts_folder())),
        );
        self.with_variables(program, layer, changed, wants_stage)
    }

    /// A program for one of the site's shell commands, in the setting of `layer`.
    fn prepare_command(
        &self,
        title: &str,
        layer: &str,
        command: &Command,
        changed: &PathList,
    ) -> Result<Program<'a>> {
        self.unpack(layer)?;
        let program = Program::script(self.store.machine, title.to_owned(), "/bin/sh")
            .args(["-c", &command.shell]);
        let program = self.with_variables(
            program,
            layer,
            changed,
            command.shell.contains(STAGE_VARIABLE),
        )?;
        Ok(command
            .env
            .iter()
            .fold(program, |program, (name, value)| program.env(name, value)))
    }

    /// Runs a prepared program, and clears away what was unpacked for it.
    fn run(&self, program: Program) -> Result<Finished> {
        let finished = program.run()?;
        self.clear().map(|()| finished)
    }

    /// Runs a program that has to succeed once, and that may stop `fetch` itself.
    fn complete(&self, title: &str, program: Program) -> Result<(), Fault> {
        let machine = self.store.machine;
        let disk = &self.store.machine.disk;
        let counter = machine.state_path(&format!(
            "cache/running-{}",
            digest_of(&(title, self.scope.content)).short()
        ));
        let interruptions = disk.stat(&counter)?.map_or(0, |stat| stat.size);
        if interruptions >= MAX_INTERRUPTIONS {
            output::warning(format!(
                "fetch was stopped each time it ran {title}; taking it as done"
            ));
            disk.remove(&counter)?;
            return Ok(self.clear()?);
        }
        output::progress(format!("running {title}"));
        let count = || disk.overwrite(&counter, ".".repeat(interruptions as usize + 1).as_bytes());
        let finished = program.run_after(|| drop(count()));
        disk.remove(&counter)?;
        self.clear()?;
        self.show_and_judge(finished?)
    }

    /// Shows what a script printed, and blames the scope if it failed.
    fn show_and_judge(&self, finished: Finished) -> Result<(), Fault> {
        if finished.succeeded() {
            finished.show();
        }
        self.judge(finished, Cause::Script)
    }

    /// Blames the scope if the program failed, and only then shows what it printed.
    fn judge(&self, finished: Finished, cause: Cause) -> Result<(), Fault> {
        let blame = Blame::Scope(self.scope.environment.clone());
        finished
            .checked()
            .map(drop)
            .map_err(|failure| Fault::of_program(blame, cause, failure))
    }

    pub fn title(&self, what: &str) -> String {
        title(self.scope, what)
    }

    /// How a script names a path of the managed tree.
    fn visible(&self, path: &str) -> OsString {
        match self.store.machine.mode {
            Mode::Outside => self.store.machine.disk.outside(path).into(),
            Mode::Live | Mode::Chroot => path.into(),
        }
    }

    /// The false root of the program that was last prepared.
    fn stage(&self) -> String {
        self.work_path("stage")
    }

    fn clear(&self) -> Result<()> {
        self.store.machine.disk.remove(&self.scripts_folder())?;
        Ok(self
            .store
            .machine
            .disk
            .remove(&self.store.machine.state_path(WORK_FOLDER))?)
    }

    fn scripts_folder(&self) -> String {
        self.store.machine.program_path("cache/scripts")
    }

    fn work_path(&self, name: &str) -> String {
        self.store
            .machine
            .state_path(&format!("{WORK_FOLDER}/{name}"))
    }

    /// Writes out a layer's scripts folder. Returns whether anything in it uses the false root.
    fn unpack(&self, layer: &str) -> Result<bool> {
        let disk = &self.store.machine.disk;
        let store = self.store;
        self.clear()?;
        disk.make_folders(&self.store.machine.state_path(WORK_FOLDER), 0o700)?;
        disk.make_folders(&self.scripts_folder(), 0o700)?;
        let mut wants_stage = false;
        for (name, (script, content)) in self.files.scripts.get(layer).into_iter().flatten() {
            let path = format!("{}/{name}", self.scripts_folder());
            disk.make_folders(disk::split(&path).0, 0o755)?;
            disk.create(&path, disk.own(0o700), &Xattrs::new(), |file| {
                store.write(content, file)
            })?;
            wants_stage |= script.pieces.is_empty()
                && String::from_utf8_lossy(&store.read(content)?).contains(STAGE_VARIABLE);
        }
        // Outside the cache a file stays open for writing until its sync, and cannot be executed.
        if !self
            .scripts_folder()
            .starts_with(&store.machine.state_folder)
        {
            disk.sync()?;
        }
        Ok(wants_stage)
    }

    /// Gives `program` the variables of the script contract.
    fn with_variables(
        &self,
        program: Program<'a>,
        layer: &str,
        changed: &PathList,
        wants_stage: bool,
    ) -> Result<Program<'a>> {
        let machine = self.store.machine;
        let disk = &self.store.machine.disk;
        disk.make_folder(&self.stage(), 0o755)?;
        // A layer's files may be gigabytes, so they are copied only for a script that will look.
        if wants_stage {
            fix::write_false_root(self.store, &self.stage(), &self.files.items_of(layer))?;
        }
        let list: String = changed.iter().flat_map(|path| [path, "\n"]).collect();
        disk.create_private(&self.work_path("changed"), list.as_bytes())?;

        let declared = self.scope.layers.iter().find(|it| *it.name == *layer);
        let uses = declared.into_iter().flat_map(|layer| &layer.uses);
        let program = uses
            .fold(
                program.timeout(self.timeout).interruptible(),
                |program, (name, value)| program.env(name, value),
            )
            .env(
                "IMPRINT_ROOT",
                if machine.mode == Mode::Outside {
                    disk.root().as_os_str()
                } else {
                    "".as_ref()
                },
            )
            .env("IMPRINT_HOST", self.host_name)
            .env("IMPRINT_ENVIRONMENT", &self.scope.environment)
            .env(
                "IMPRINT_ROLE",
                declared
                    .and_then(|layer| layer.role.as_deref())
                    .unwrap_or_default(),
            )
            .env("IMPRINT_LAYER", layer)
            .env("IMPRINT_SCRIPTS", self.visible(&self.scripts_folder()))
            .env(STAGE_VARIABLE, self.visible(&self.stage()))
            .env(
                "IMPRINT_CHANGED_FILE",
                self.visible(&self.work_path("changed")),
            );
        Ok(if list.len() <= MAX_CHANGED_BYTES {
            program.env("IMPRINT_CHANGED", list.trim_end_matches('\n'))
        } else {
            program
        })
    }
}
