//! `poke` with a stand-in for ssh that runs the remote command in a shell, as sshd does.
//! The tests in `tests/machine` use a real sshd.

use crate::support::fleet_of;
use imprint_tests::{Fleet, Run};
use serde_json::json;

#[test]
fn poke_gives_a_result_for_each_chosen_host() {
    let fleet = fleet_of(4);
    fleet
        .site
        .write("common/init.yml", "assign: {web: [web1, web2, web3]}\n")
        .write("roles/web.yml", "");
    fleet.scratch.script(
        "bin/ssh",
        r#"while [ "$1" != -- ]; do shift; done; HOST=$2 exec sh -c "$3""#,
    );
    fleet.scratch.script("bin/id", "echo 1000");
    // It stands in for all that runs as root, so that no real fetch is ever found.
    fleet.scratch.script(
        "bin/sudo",
        r#"case "$HOST $*" in
           "web1 -n sh -c "*"fetch switch"*) echo noise; echo "switched to generation 2" ;;
           web2*) echo "error: check failed" >&2; exit 1 ;;
           *) exec sleep 20 ;;
           esac"#,
    );
    let poke = |args: &[&str]| poke_with_stand_ins(&fleet, args);
    let expected = json!([
        {"name": "web1", "ok": true, "message": "switched to generation 2"},
        {"name": "web2", "ok": false, "message": "error: check failed"},
        {"name": "web3", "ok": false, "message": "it did not finish within 3s"},
    ]);
    assert_eq!(
        poke(&["role:web", "--json", "--timeout", "3s"])
            .fails()
            .json()["hosts"],
        expected
    );
    poke(&["web1"]).ok().says("1 ok, 0 failed");
    assert_eq!(
        poke(&["web4", "web1", "--dry-run"]).ok().stdout,
        "web1\nweb4\n"
    );
    poke(&["role:wbe"]).fails().says("no host matches");
}

#[test]
fn poke_confirms_by_a_new_connection_and_says_why_if_it_cannot() {
    let fleet = fleet_of(2);
    // Like a real sshd that restarts, this one refuses the first new connection, and all of web2's.
    fleet.scratch.script(
        "bin/ssh",
        r#"case "$*" in *" -S none "*) new=yes ;; esac
           while [ "$1" != -- ]; do shift; done
           if [ "$new" ] && { [ "$2" = web2 ] || mkdir "refused-$2" 2>/dev/null; }; then
               touch "tried-$2"; echo "Connection refused" >&2; exit 255
           fi
           HOST=$2 NEW=$new exec sh -c "$3""#,
    );
    fleet.scratch.script("bin/id", "echo 1000");
    // It stands in for all that runs as root, so that no real fetch is ever found.
    fleet.scratch.script(
        "bin/sudo",
        r#"case "$4" in
           *"fetch confirm"*) [ "$NEW" ] && [ "$6" = "a'b c" ] && touch "confirmed-$HOST" ;;
           *"IMPRINT_CONFIRM=1"*"fetch switch"*)
               printf "waiting for a new connection: fetch confirm a'" >&2; sleep 0.3; echo "b c" >&2
               until [ -e "confirmed-$HOST" ]; do
                   if [ -e tried-web2 ] && [ "$HOST" = web2 ]; then echo "error: switched back" >&2; exit 1; fi
                   sleep 0.1
               done
               echo switched ;;
           esac"#,
    );
    let expected = json!([
        {"name": "web1", "ok": true, "message": "switched"},
        {"name": "web2", "ok": false, "message": "error: switched back (the new connection: Connection refused)"},
    ]);
    let run = poke_with_stand_ins(&fleet, &["all", "--json", "--timeout", "60s"]);
    assert_eq!(run.fails().json()["hosts"], expected);
}

/// Runs `imprint poke` with the scratch folder's `bin` first on its path.
fn poke_with_stand_ins(fleet: &Fleet, args: &[&str]) -> Run {
    let path = format!(
        "{}/bin:{}",
        fleet.scratch.as_str(),
        std::env::var("PATH").unwrap()
    );
    Run::of(fleet.command(&["poke"]).args(args).env("PATH", path))
}
