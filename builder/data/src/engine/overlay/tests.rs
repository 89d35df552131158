use super::*;
use crate::diagnostic::SourceFile;
use crate::engine::Action;
use crate::value::key_path;
use crate::yaml;

fn node(name: &str, text: &str) -> YamlNode {
    yaml::parse(&SourceFile::new(name, text), Dialect::Native).unwrap()
}

fn values(text: &str) -> Map {
    into_map(node("values.yml", text).to_value(Dialect::Native).unwrap())
}

fn trees(rules: &Rules, layers: &[&str]) -> Vec<Tree> {
    let compile =
        |(n, text): (usize, &&str)| Tree::compile(&node(&format!("{n}.yml"), text), rules).unwrap();
    layers.iter().enumerate().map(compile).collect()
}

fn outcome(rules: &Rules, trees: &[Tree]) -> String {
    match MergeCache::default()
        .merge(trees)
        .resolve(rules, &values("host: {name: web1}"))
    {
        Ok(parameters) => Value::from(parameters).to_string(),
        Err(problems) => problems.to_string(),
    }
}

fn native(layers: &[&str]) -> String {
    outcome(&Rules::NATIVE, &trees(&Rules::NATIVE, layers))
}

fn assert_mentions(report: &str, expected: &[&str]) {
    expected
        .iter()
        .for_each(|text| assert!(report.contains(text), "no `{text}` in:\n{report}"));
}

#[test]
fn maps_merge_lists_append_and_a_tilde_replaces() {
    let merged = native(&[
        "a: {x: 1, l: [1], r: [1]}\nn: {x: 1}",
        "a: {x: 2, l: [2], ~r: [2]}\nn:",
    ]);
    assert_eq!(merged, r#"{"a":{"x":2,"l":[1,2],"r":[2]},"n":null}"#);
}

#[test]
fn references_see_the_merged_result_and_the_built_in_values() {
    let merged = native(&[
        "url: '${host:name}.${host:zone}:${port}'\nport: 1",
        "port: 80\nhost: {zone: eu}",
    ]);
    assert_eq!(
        merged,
        r#"{"url":"web1.eu:80","port":80,"host":{"zone":"eu"}}"#
    );
}

#[test]
fn a_referenced_map_merges_and_may_refer_back() {
    let merged = native(&[
        "base: {~l: [1], back: '${a:own}'}\na: {l: [0]}",
        "a: ${base}",
        "a: {own: 5}",
    ]);
    assert_eq!(
        merged,
        r#"{"base":{"l":[1],"back":5},"a":{"l":[0,1],"back":5,"own":5}}"#
    );
}

#[test]
fn every_error_of_a_host_is_reported_with_its_chain() {
    let report = native(&[
        "a: ${b}\nb: ${web:prot}\nweb: {port: 1}\n=c: 1\nd: [1]\nx: ${y}\ny: ${x}",
        "c: 2\nd: 3",
    ]);
    assert_mentions(
        &report,
        &[
            "0.yml:2:4",
            "did you mean `web:port`?",
            "needed by this",
            "refers to itself",
        ],
    );
    assert_mentions(
        &report,
        &[
            "1.yml:1:1",
            "a constant cannot be changed",
            "an integer cannot be merged over a list",
        ],
    );
}

#[test]
fn a_default_is_replaced_whole() {
    let list = node("defaults.yml", "[1]");
    let number = node("defaults.yml", "80");
    let paths = [
        ("web:list", &list),
        ("web:kept", &number),
        ("web:other", &number),
    ];
    let mut layers =
        vec![Tree::defaults(paths.map(|(path, node)| (key_path(path), node))).unwrap()];
    layers.extend(trees(&Rules::NATIVE, &["web: {list: [2], other: {a: 1}}"]));
    assert_eq!(
        outcome(&Rules::NATIVE, &layers),
        r#"{"web":{"list":[2],"kept":80,"other":{"a":1}}}"#
    );
    let found: Vec<_> = origins(&layers, &key_path("web:list"))
        .iter()
        .map(|at| (at.layer, at.action))
        .collect();
    assert_eq!(found, [(0, Action::Default), (1, Action::Merge)]);
}

#[test]
fn text_around_a_secret_is_secret() {
    assert_eq!(
        native(&["key: !secret abc\nurl: 'x:${key}@db'"]),
        r#"{"key":"<secret>","url":"<secret>"}"#
    );
    assert_mentions(
        &native(&["key: !secret abc\nr: ${a:${key}}"]),
        &["a secret cannot be part"],
    );
}

#[test]
fn a_command_keeps_values_apart_from_its_text() {
    let written = node("a.yml", r"echo ${port} \${HOME}");
    let command = Expression::text(written.text().unwrap(), &written.span).unwrap();
    let parts = command.parts(&values("port: 80"), &Map::default()).unwrap();
    assert_eq!(
        parts,
        [
            Part::Literal("echo ".into()),
            Part::Value("80".into()),
            Part::Literal(" ${HOME}".into())
        ]
    );
}

#[test]
fn reclass_prints_values_as_python_does_and_takes_defaults() {
    let layers = trees(
        &Rules::RECLASS,
        &["l: [a, true, null]\nt: '${l} ${x::${y::1}}'\nport: ${x::80}"],
    );
    assert_eq!(
        outcome(&Rules::RECLASS, &layers),
        r#"{"l":["a",true,null],"t":"['a', True, None] 1","port":80}"#
    );
}

#[test]
fn expansion_is_bounded() {
    let levels = |count: usize, value: &str| {
        let level = |n: usize| {
            format!(
                "a{n}: {}\n",
                value.replace('@', &format!("${{a{}}}", n + 1))
            )
        };
        (0..count).map(level).collect::<String>() + &format!("a{count}: ")
    };
    assert_mentions(
        &native(&[&(levels(60, "'@@'") + "x")]),
        &["limit of 64 MiB"],
    );
    assert_mentions(
        &native(&[&(levels(60, "['@', '@']") + "x")]),
        &["limit of 64 MiB"],
    );
    let appended = levels(60, "'@'") + "[x]";
    assert_mentions(&native(&[&appended, &appended]), &["limit of 64 MiB"]);
    assert_mentions(
        &native(&[&(levels(1000, "'@'") + "x")]),
        &["deeper than the limit of 256"],
    );
}
