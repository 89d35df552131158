//! A site's scripts and commands, run as "Script contract" in `SPEC.md` says.

use super::{Finished, Program};
use crate::machine::{Machine, Mode};
use crate::node::Xattrs;
use crate::session::Host;
use crate::state::generation::{Generation, Share, digest_of};
use crate::target::ScopeFiles;
use crate::{disk, fix, say};
use anyhow::{Result, ensure};
use imprint_format::action::Command;
use imprint_format::bundle::Scope;
use std::collections::BTreeSet;
use std::ffi::OsString;

const WORK_FOLDER: &str = "cache/run";
/// Linux takes no variable above 128 KB, and other systems less.
const MAX_CHANGED_BYTES: usize = 32 << 10;
const STAGE_VARIABLE: &str = "IMPRINT_STAGE";
/// A script that stops `fetch` each time, as by rebooting, would otherwise be run for ever.
const MAX_INTERRUPTIONS: u64 = 2;

/// Runs what belongs to one scope.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub host: &'a Host<'a>,
    pub scope: &'a Scope,
    pub files: &'a ScopeFiles,
    pub timeout: u64,
}

pub type Changed = BTreeSet<String>;

/// Refuses before anything has changed, if the generation has something to run that cannot be.
pub fn check_possible(machine: &Machine, generation: &Generation) -> Result<()> {
    let runs = |Share {
                    scope, programs, ..
                }: &Share| {
        !(programs.is_empty()
            && scope.steps.is_empty()
            && scope.checks.is_empty()
            && scope.validators.is_empty())
    };
    if machine.mode == Mode::Chroot && generation.shares.iter().any(runs) {
        ensure!(
            machine.disk.is_privileged(),
            "only root can run scripts chrooted; pass --no-chroot to run them outside"
        );
    }
    Ok(())
}

impl<'a> Runner<'a> {
    /// Runs the script `name` of a layer, if it has one.
    pub fn script(&self, layer: &str, name: &str, changed: &Changed) -> Result<()> {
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
    pub fn prepare_script(
        &self,
        title: &str,
        layer: &str,
        source: &str,
        name: &str,
        changed: &Changed,
    ) -> Result<Program<'a>> {
        let wants_stage = self.unpack(source)? || name == "fix";
        let program = Program::script(
            self.host.machine,
            title.to_owned(),
            self.visible(&self.work_path(&format!("scripts/{name}"))),
        );
        self.equip(program, layer, changed, wants_stage)
    }

    pub fn prepare_command(
        &self,
        title: &str,
        layer: &str,
        command: &Command,
        changed: &Changed,
    ) -> Result<Program<'a>> {
        self.unpack(layer)?;
        let program = Program::script(self.host.machine, title.to_owned(), "/bin/sh")
            .args(["-c", &command.shell]);
        let program = self.equip(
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
    pub fn run(&self, program: Program) -> Result<Finished> {
        let finished = program.run()?;
        self.clear().map(|()| finished)
    }

    /// Runs a program that has to succeed once, and that may stop `fetch` itself.
    pub fn complete(&self, title: &str, program: Program) -> Result<()> {
        let (machine, disk) = (self.host.machine, &self.host.machine.disk);
        let tally = machine.state_path(&format!(
            "cache/running-{}",
            digest_of(&(title, self.scope.content)).short()
        ));
        let interruptions = disk.stat(&tally)?.map_or(0, |stat| stat.size);
        if interruptions >= MAX_INTERRUPTIONS {
            say::warning(format!(
                "fetch was stopped each time it ran {title}; taking it as done"
            ));
            return disk.remove(&tally).and_then(|()| self.clear());
        }
        say::progress(format!("running {title}"));
        let count = || disk.overwrite(&tally, ".".repeat(interruptions as usize + 1).as_bytes());
        let finished = program.run_after(|| drop(count()));
        disk.remove(&tally)?;
        self.clear()?;
        self.conclude(finished?)
    }

    pub fn conclude(&self, finished: Finished) -> Result<()> {
        if finished.succeeded() {
            finished.show();
        }
        Ok(finished.checked(&self.scope.environment).map(drop)?)
    }

    pub fn title(&self, what: &str) -> String {
        match self.scope.environment.as_str() {
            "" => what.to_owned(),
            environment => format!("{what} ({environment})"),
        }
    }

    /// How a script names a path of the managed tree.
    pub fn visible(&self, path: &str) -> OsString {
        match self.host.machine.mode {
            Mode::Outside => self.host.machine.disk.outside(path).into(),
            Mode::Live | Mode::Chroot => path.into(),
        }
    }

    /// The false root of the program that was last prepared.
    pub fn stage(&self) -> String {
        self.work_path("stage")
    }

    pub fn clear(&self) -> Result<()> {
        self.host
            .machine
            .disk
            .remove(&self.host.machine.state_path(WORK_FOLDER))
    }

    fn work_path(&self, name: &str) -> String {
        self.host
            .machine
            .state_path(&format!("{WORK_FOLDER}/{name}"))
    }

    /// Writes out a layer's scripts folder. Returns whether anything in it uses the false root.
    fn unpack(&self, layer: &str) -> Result<bool> {
        let (disk, store) = (&self.host.machine.disk, &self.host.store);
        self.clear()?;
        disk.make_folders(&self.work_path("scripts"), 0o755)?;
        let mut wants_stage = false;
        for (name, (script, content)) in self.files.scripts.get(layer).into_iter().flatten() {
            let path = self.work_path(&format!("scripts/{name}"));
            disk.make_folders(disk::split(&path).0, 0o755)?;
            disk.create(&path, disk.own(0o700), &Xattrs::new(), |file| {
                store.write(content, file)
            })?;
            wants_stage |= script.pieces.is_empty()
                && String::from_utf8_lossy(&store.read(content)?).contains(STAGE_VARIABLE);
        }
        Ok(wants_stage)
    }

    fn equip(
        &self,
        program: Program<'a>,
        layer: &str,
        changed: &Changed,
        wants_stage: bool,
    ) -> Result<Program<'a>> {
        let (machine, disk) = (self.host.machine, &self.host.machine.disk);
        disk.make_folder(&self.stage(), 0o755)?;
        // A layer's files may be gigabytes, so they are copied only for a script that will look.
        if wants_stage {
            fix::write_false_root(self.host, &self.stage(), &self.files.items_of(layer))?;
        }
        let list: String = changed.iter().flat_map(|path| [path, "\n"]).collect();
        disk.create_private(&self.work_path("changed"), list.as_bytes())?;

        let declared = self.scope.layers.iter().find(|it| *it.name == *layer);
        let uses = declared.into_iter().flat_map(|layer| &layer.uses);
        let program = uses
            .fold(program.timeout(self.timeout), |program, (name, value)| {
                program.env(name, value)
            })
            .env(
                "IMPRINT_ROOT",
                if machine.mode == Mode::Outside {
                    disk.root().as_os_str()
                } else {
                    "".as_ref()
                },
            )
            .env("IMPRINT_HOST", &self.host.token.host)
            .env("IMPRINT_ENVIRONMENT", &self.scope.environment)
            .env(
                "IMPRINT_ROLE",
                declared
                    .and_then(|layer| layer.role.as_deref())
                    .unwrap_or_default(),
            )
            .env("IMPRINT_LAYER", layer)
            .env("IMPRINT_SCRIPTS", self.visible(&self.work_path("scripts")))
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
