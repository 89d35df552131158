//! Which hosts get which roles.

use crate::inspect::{refused, show, site};
use imprint_tests::Fleet;
use serde_json::json;

fn roles(fleet: &Fleet, host: &str) -> serde_json::Value {
    show(fleet, host)["roles"].take()
}

#[test]
fn included_roles_come_first_and_once() {
    let fleet = site(&[
        ("roles/base.yml", ""),
        ("roles/a.yml", "has: base"),
        ("roles/b.yml", "has: [base, a]"),
        ("hosts/h.yml", "roles: [b, a]"),
    ]);
    assert_eq!(roles(&fleet, "h"), json!(["base", "a", "b"]));
    fleet.site.write("roles/base.yml", "has: b");
    fleet.imprint(&["check"]).fails().says("b -> base -> b");
}

#[test]
fn a_role_within_another_needs_no_yaml() {
    let fleet = site(&[
        ("common.yml", "roles: [db::a, db::b]"),
        ("roles/db/a/scripts/install", "true"),
        ("roles/db/b/piece.j2", ""),
        ("hosts/h.yml", ""),
    ]);
    fleet.imprint(&["check"]).ok();
    assert_eq!(roles(&fleet, "h"), json!(["db", "db::a", "db::b"]));
    fleet.site.write("hosts/h.yml", "roles: db::a::scripts");
    fleet.imprint(&["check"]).fails().says("unknown role");
}

#[test]
fn roles_are_assigned_by_name_glob_or_fact() {
    let fleet = site(&[
        (
            "common.yml",
            "assign: {named: [H1], globbed: ['h*.ny.*'], virtual: [{kind: [kvm, xen], os: debian}]}",
        ),
        ("roles/named.yml", ""),
        ("roles/globbed.yml", ""),
        ("roles/virtual.yml", ""),
        (
            "hosts/h1.ams.example.com.yml",
            "os: debian/12\nfacts: {kind: xen}",
        ),
        (
            "hosts/h2.ny.example.com.yml",
            "os: rocky/9\nfacts: {kind: kvm}",
        ),
    ]);
    assert_eq!(
        (roles(&fleet, "h1"), roles(&fleet, "h2")),
        (json!(["named", "virtual"]), json!(["globbed"]))
    );
    fleet.site.write("hosts/h1.ny.example.com.yml", "");
    fleet.imprint(&["check"]).fails().says("`h1` could mean");
    refused(&[
        ("common.yml", "assign: {r: [wbe1]}"),
        ("roles/r.yml", ""),
        ("hosts/web1.yml", ""),
    ])
    .says("did you mean `web1`?");
}

#[test]
fn the_more_specific_rule_wins_between_assign_and_exclude() {
    let fleet = site(&[
        ("common.yml", "roles: [base, agent]"),
        ("roles/base.yml", "has: audit"),
        ("roles/audit.yml", ""),
        ("roles/agent.yml", ""),
        ("roles/bare.yml", "exclude: agent"),
        ("environments/lab.yml", "exclude: [agent, audit]"),
        ("hosts/a.yml", "environment: lab"),
        ("hosts/b.yml", "environment: lab\nroles: agent"),
        ("hosts/c.yml", "roles: bare"),
    ]);
    assert_eq!(roles(&fleet, "a"), json!(["base"]));
    assert_eq!(roles(&fleet, "b"), json!(["base", "agent"]));
    assert_eq!(roles(&fleet, "c"), json!(["audit", "base", "bare"]));
    fleet
        .imprint(&["explain", "a", "agent"])
        .ok()
        .says("environments/lab.yml:1");
}

#[test]
fn an_optional_role_waits_for_the_host_to_opt_in() {
    let fleet = site(&[
        (
            "common.yml",
            "assign: {gpu: {hosts: [{image: lab}], optional: true}}",
        ),
        ("roles/gpu.yml", ""),
        ("hosts/a.yml", "facts: {image: lab}"),
        ("hosts/b.yml", "facts: {image: lab}\nwith: gpu"),
    ]);
    assert_eq!(
        (roles(&fleet, "a"), roles(&fleet, "b")),
        (json!([]), json!(["gpu"]))
    );
    fleet.site.write("hosts/c.yml", "with: gpu");
    fleet
        .imprint(&["check"])
        .fails()
        .says("no rule offers the role `gpu`");
}

#[test]
fn a_glob_in_one_environment_never_draws_in_anothers_host() {
    let fleet = site(&[
        ("environments/staging.yml", "assign: {web: ['web*']}"),
        ("roles/web.yml", ""),
        ("environments/prod.yml", ""),
        ("hosts/web1.yml", "environment: prod"),
        ("hosts/web2.yml", ""),
    ]);
    assert_eq!(
        (roles(&fleet, "web1"), roles(&fleet, "web2")),
        (json!([]), json!(["web"]))
    );
}

#[test]
fn wiping_takes_an_exact_name_and_no_other_role() {
    let host = ("hosts/old1.yml", "");
    refused(&[
        ("environments/a.yml", "assign: {to_be_wiped: ['old*']}"),
        host,
    ])
    .says("exact name");
    refused(&[
        (
            "environments/a.yml",
            "assign: {to_be_wiped: old1, web: old1}",
        ),
        ("roles/web.yml", ""),
        host,
    ])
    .says("beside the role `web`");
}

#[test]
fn roles_lists_owners_variables_and_hosts() {
    let fleet = site(&[
        (
            "roles/web.yml",
            "owner: shop\nvariables: {port: {type: int, default: 80}}",
        ),
        ("roles/idle.yml", ""),
        ("hosts/h.yml", "roles: web"),
    ]);
    fleet
        .imprint(&["roles"])
        .ok()
        .says("owner: shop")
        .says("port (int, default 80)")
        .says("1 host: h")
        .says("idle");
    let listed = &fleet.imprint(&["roles", "web", "--json"]).ok().json()["roles"][0];
    assert_eq!(
        (&listed["hosts"], &listed["variables"]["port"]["default"]),
        (&json!(["h"]), &json!(80))
    );
}
