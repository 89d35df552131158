use imprint_tests::{Container, Fleet};

use crate::Machine;

const ROLES: &str = "role app
  hosts HOST
  service app
  crontab tick
  dir home /srv/$$ owner=daemon.daemon mode=0750
    tree skeleton
    setup $tuttle:home$/prepare
";

/// It starts only if `setup` has run.
const SERVICE: &str = "#!/bin/sh
### BEGIN INIT INFO
# Provides: $tuttle:id$.app
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
case $1 in
start | restart) cp $tuttle:home$/prepared /run/app ;;
stop) rm -f /run/app ;;
esac
";

#[test]
#[ignore = "needs root and the container's tree"]
fn a_service_starts_after_its_setup_and_stops_when_the_host_leaves() {
    let fleet = Fleet::new(&[
        ("live/Roles.conf", &ROLES.replace("HOST", "web1")),
        ("live/service.app", SERVICE),
        ("live/cron.tick", "* * * * * root true"),
        (
            "live/skeleton/prepare",
            "#!/bin/sh\necho $tuttle:id$ >prepared\n",
        ),
    ]);
    fleet.build();
    fleet.scratch.chmod("", 0o755);
    let machine = Machine {
        container: Container::boot(fleet.scratch.path()),
        fleet,
    };
    machine.enroll("");
    machine.switch();
    assert_eq!(
        machine.ask("ls /etc/rc2.d/S*live.app /etc/cron.d/live-tick >/dev/null; cat /run/app"),
        "live"
    );
    assert_eq!(
        machine.ask("stat -c %U:%G:%a /srv/live /srv/live/prepare | uniq"),
        "daemon:daemon:750"
    );

    machine.publish(&[("live/Roles.conf", &ROLES.replace("HOST", "web2"))]);
    machine.switch();
    assert_eq!(
        machine.ask(
            "find /etc/init.d /etc/rc?.d /etc/cron.d /run -maxdepth 1 -name '*live*' -o -name app"
        ),
        ""
    );
    assert_eq!(machine.ask("cat /srv/live/prepared"), "live");
}
