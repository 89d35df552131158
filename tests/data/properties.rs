//! Seeded random input through the real binary.

use fastrand::Rng;
use imprint_tests::Fleet;
use serde_json::{Value, json};

use crate::{flacm, hiera, reclass, terraform, tree, tuttle};

const HOSTS: usize = 200;
const FRAGMENTS: [&str; 28] = [
    "${",
    "$[",
    "%{",
    "$tuttle:",
    "}",
    "]",
    "{",
    "[",
    "$",
    "$$",
    "\\",
    ":",
    "::",
    "~",
    "=",
    "&a ",
    "*a",
    "<<: ",
    "!secret ",
    "'",
    "\"",
    "\n",
    "\n  ",
    "- ",
    "#",
    "é",
    "lookup('a')",
    "a",
];

fn noise(rng: &mut Rng) -> String {
    (0..rng.usize(1..6))
        .map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())])
        .collect()
}

fn values_by_host(fleet: &Fleet, key: &str) -> Vec<Value> {
    fleet
        .imprint(&["show", "--all", key, "--json"])
        .ok()
        .json_lines()
        .iter()
        .map(|line| line["value"].clone())
        .collect()
}

#[test]
fn escaped_text_comes_through_a_reference_unchanged() {
    let mut rng = Rng::with_seed(1);
    // Two backslashes before a bracket are an escape of their own.
    let texts: Vec<String> = (0..HOSTS)
        .map(|_| noise(&mut rng).replace('\\', "\\x"))
        .collect();
    let reclass = Fleet::bare();
    let hiera = Fleet::bare();
    hiera.site.write(
        "hiera.yaml",
        "{version: 5, hierarchy: [{name: own, path: '%{clientcert}.json', data_hash: json_data}]}",
    );
    for (number, text) in texts.iter().enumerate() {
        let parameters =
            json!({"text": text.replace("${", "\\${").replace("$[", "\\$["), "copy": "<${text}>"});
        reclass.site.write(
            &format!("nodes/n{number:03}.yml"),
            json!({"parameters": parameters}).to_string(),
        );
        let data =
            json!({"text": text.replace('%', "%{literal('%')}"), "copy": "%{alias('text')}"});
        hiera
            .site
            .write(&format!("facts/n{number:03}.yaml"), "")
            .write(&format!("data/n{number:03}.json"), data.to_string());
    }
    assert_eq!(
        values_by_host(&reclass, "copy"),
        texts
            .iter()
            .map(|text| format!("<{text}>"))
            .collect::<Vec<_>>()
    );
    assert_eq!(values_by_host(&hiera, "copy"), texts);
}

#[test]
fn a_host_gets_the_same_values_alone_as_among_others() {
    let mut rng = Rng::with_seed(2);
    let fleet = Fleet::bare();
    let layer = |rng: &mut Rng| {
        let mark = if rng.u8(..5) == 0 { "~" } else { "" };
        json!({format!("{mark}list"): [rng.u8(..), "${id}"], "map": {format!("k{}", rng.u8(..4)): "${list}"}, "id": rng.u8(..)})
    };
    for class in 0..6 {
        fleet.site.write(
            &format!("classes/c{class}.yml"),
            json!({"parameters": layer(&mut rng)}).to_string(),
        );
    }
    for number in 0..HOSTS {
        let classes: Vec<String> = (0..3).map(|_| format!("c{}", rng.u8(..6))).collect();
        fleet.site.write(
            &format!("nodes/n{number}.yml"),
            json!({"classes": classes, "parameters": layer(&mut rng)}).to_string(),
        );
    }
    for together in fleet
        .imprint(&["show", "--all", "--json"])
        .ok()
        .json_lines()
        .iter()
        .step_by(10)
    {
        assert_eq!(
            &crate::show(&fleet, together["name"].as_str().unwrap()),
            together
        );
    }
}

#[test]
fn a_damaged_file_gives_a_result_or_an_error_with_a_place() {
    let mut rng = Rng::with_seed(3);
    let mut refusals = 0;
    for files in [
        reclass::SHOP,
        hiera::REGIONS,
        terraform::FARM,
        flacm::EXAMPLE,
        tuttle::CLUSTER,
    ] {
        let fleet = tree(files);
        for _ in 0..40 {
            let (path, text) = files[rng.usize(..files.len())];
            let (before, after) = text.split_at(rng.usize(..text.len()));
            let damaged = [
                before,
                &noise(&mut rng),
                &after[rng.usize(..after.len().min(4))..],
            ]
            .concat();
            fleet.site.write(path, &damaged);
            let run = fleet.imprint(&["check"]);
            let is_placed = run.code == Some(1) && run.stderr.contains("-->");
            assert!(
                run.code == Some(0) || is_placed,
                "{path}:\n{damaged}\n{}",
                run.output()
            );
            refusals += usize::from(is_placed);
            fleet.site.write(path, text);
        }
    }
    assert!(refusals > 20, "the damage is too slight to test anything");
}
