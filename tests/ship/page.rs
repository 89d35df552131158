use crate::server::{Reporter, Server, failing};
use crate::support::{Scenario, fleet_of};
use imprint_tests::{Fleet, Run};
use std::process::Command;

const MARKUP: &str = "</script><img src=x onerror=\"document.title='run'\"> @DATA@";

/// The page's elements after its script has run, without the data and the script.
fn rendered(fleet: &Fleet, url: &str) -> String {
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--virtual-time-budget=20000",
    ]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    if Run::of(Command::new("id").arg("-u")).stdout.trim() == "0" {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!(
        "--user-data-dir={}",
        fleet.scratch.join("profile").display()
    ));
    let dom = Run::of(chromium.args(["--dump-dom", url])).ok().stdout;
    dom.split_once("<script type=\"application/json\"")
        .unwrap()
        .0
        .to_owned()
}

fn fleet_with_a_failure(hosts: usize) -> Fleet {
    let fleet = fleet_of(hosts);
    fleet
        .site
        .write("hosts/web2.yml", "roles: [db]\n")
        .write("roles/db.yml", "");
    fleet.build();
    for reporter in Reporter::all(&fleet) {
        reporter.leave(&fleet, |report| {
            if reporter.host == "web2" {
                report.facts.insert(MARKUP.into(), MARKUP.into());
                failing(MARKUP, 1)(report);
            }
        });
    }
    fleet
}

#[test]
fn the_page_is_one_file_that_a_host_cannot_add_markup_to() {
    let page = fleet_with_a_failure(2)
        .on_mirror(&["status", "--checkins", "checkins", "--html"])
        .ok();
    page.says("\\u003c/script>\\u003cimg")
        .never_says("<img")
        .never_says("http://")
        .never_says("https://");
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_the_fleet_and_a_hosts_text_as_text() {
    let fleet = fleet_with_a_failure(1000);
    let served = Server::start(&fleet);
    let page = rendered(&fleet, &served.url("/#web2"));
    for expected in [
        "999</b> of 1,000 hosts current",
        "Showing 100 of 1,000",
        "<dialog id=\"detail\" open",
        "data-roles=\"db\"",
    ] {
        assert!(page.contains(expected), "no {expected} in {page}");
    }
    assert!(
        page.contains("<title>test · imprint")
            && page.contains("&lt;img src=x")
            && !page.contains("<img")
    );
    assert!(
        !page.contains("does not answer"),
        "the page could not reload its data"
    );
    assert!(
        page.find("href=\"#web2\"") < page.find("href=\"#web1\""),
        "trouble comes first"
    );

    // A person's typing and clicking, done by a script that is added to a saved copy.
    let saved = fleet
        .on_mirror(&["status", "--checkins", "checkins", "--html"])
        .ok()
        .stdout;
    let nonce = saved
        .split_once("<script nonce=")
        .unwrap()
        .1
        .split_once('>')
        .unwrap()
        .0;
    let after = |action: &str| {
        fleet.scratch.write(
            "page.html",
            saved.replace(
                "</body>",
                &format!("<script nonce={nonce}>{action}</script>"),
            ),
        );
        rendered(
            &fleet,
            &format!("file://{}", fleet.scratch.join("page.html").display()),
        )
    };
    assert!(
        after("search.value = 'WEB99'; search.dispatchEvent(new Event('input'))")
            .contains("Showing 11 of 11 hosts")
    );
    assert!(
        after("document.querySelector('[data-state=failed]').click()")
            .contains("Showing 1 of 1 host")
    );
}
