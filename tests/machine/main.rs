//! `fetch` as root on a booted Debian. `.ci/suites/machine` runs these.

mod account_undo;
mod accounts;
mod conditions;
mod crontabs;
mod example;
mod health;
mod life_cycle;
mod network;
mod package_lock;
mod package_restarts;
mod package_safety;
mod package_undo;
mod packaged;
mod packages;
mod reboots;
mod rollouts;
mod services;
mod tiny;
mod tuttle;
mod undeclared;
mod units;
mod windows;

use imprint_tests::{Container, Fleet, Run};

const ROLE: &str = "roles/web/init.yml";

/// A booted machine, enrolled as `web1`, which has the role `web`.
struct Machine {
    container: Container,
    fleet: Fleet,
}

impl Machine {
    fn blank(files: &[(&str, &str)]) -> Self {
        let fleet =
            Fleet::new(&[&[("hosts/web1.yml", "roles: [web]"), (ROLE, "")], files].concat());
        fleet.build();
        fleet.scratch.chmod("", 0o755);
        Self {
            container: Container::boot(fleet.scratch.path()),
            fleet,
        }
    }

    fn new(files: &[(&str, &str)]) -> Self {
        let machine = Self::blank(files);
        machine.enroll("");
        machine
    }

    fn enroll(&self, options: &str) {
        let token = self
            .fleet
            .imprint(&["enroll", "web1", "--mirror", "file:///shared/mirror"])
            .ok()
            .stdout;
        self.container
            .sh_with_input(&format!("fetch {options} enroll"), &token)
            .ok();
    }

    fn publish(&self, files: &[(&str, &str)]) {
        for (path, text) in files {
            self.fleet.site.write(path, text);
        }
        self.fleet.build();
    }

    fn sh(&self, script: &str) -> Run {
        self.container.sh(script)
    }

    /// What shell text prints, which has to succeed.
    #[track_caller]
    fn ask(&self, script: &str) -> String {
        self.sh(script).ok().stdout.trim().to_owned()
    }

    #[track_caller]
    fn switch(&self) -> Run {
        self.sh("fetch switch").ok()
    }
}
