//! A machine with a repository of small packages, for tests that hold for apt and dnf alike.

use crate::{Machine, ROLE};
use imprint_tests::Run;

pub struct PackageHost {
    pub machine: Machine,
}

/// Makes the tests `NAME::apt` and `NAME::dnf` of a function that takes a [`PackageHost`].
macro_rules! with_apt_and_dnf {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            #[ignore = "needs root and the container's tree"]
            fn apt() {
                super::$name(&crate::tiny::PackageHost::new("apt"));
            }

            #[test]
            #[ignore = "needs root and the container's tree"]
            fn dnf() {
                super::$name(&crate::tiny::PackageHost::new("dnf"));
            }
        }
    )+};
}
pub(crate) use with_apt_and_dnf;

impl PackageHost {
    pub fn new(manager: &str) -> Self {
        Self::on(Machine::new(&[]), manager)
    }

    pub fn on(machine: Machine, manager: &str) -> Self {
        let host = Self { machine };
        let functions = include_str!("tiny_packages.sh");
        host.machine.fleet.scratch.write("tiny.sh", functions);
        host.sh(&format!("set_up_{manager}")).ok();
        host
    }

    /// Runs shell text, which may call the functions of `tiny_packages.sh`.
    pub fn sh(&self, script: &str) -> Run {
        self.machine.sh(&format!(". /shared/tiny.sh\n{script}"))
    }

    pub fn publish(&self, role: &str) {
        self.machine.publish(&[(ROLE, role)]);
    }

    pub fn switch_to(&self, role: &str) -> Run {
        self.publish(role);
        self.sh("fetch switch")
    }

    #[track_caller]
    pub fn expect(&self, names: &str, versions: &str) {
        let installed = self.sh(&format!("installed {names}")).ok().stdout;
        assert_eq!(installed.trim(), versions, "{names}");
    }
}
