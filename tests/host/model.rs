//! Random edits, builds, switches, rollbacks, local edits and kills, against a model of the host.

use crate::support::*;
use std::collections::BTreeMap;

/// Some are below others, so that files become folders and back.
const PATHS: [&str; 6] = ["m/a", "m/a/b", "m/a/b/c", "m/d/e", "own/one", "own/two"];
const ORIGINALS: [(&str, &str); 2] = [
    ("own/one", "first original\n"),
    ("own/two", "second original\n"),
];

#[derive(Clone, Debug, PartialEq)]
enum Declaration {
    File(String),
    Part(String),
    Link(String),
    Absent,
}

type Site = BTreeMap<&'static str, Declaration>;

struct Model {
    offered: Site,
    /// Each with the generation before it.
    generations: Vec<(usize, Site)>,
    current: usize,
    declined: Vec<Site>,
}

impl Model {
    fn switch(&mut self) {
        self.declined.retain(|site| *site == self.offered);
        if self.declined.is_empty()
            && (self.current == 0 || self.generations[self.current].1 != self.offered)
        {
            self.generations.push((self.current, self.offered.clone()));
            self.current = self.generations.len() - 1;
        }
    }

    fn roll_back(&mut self, number: usize) {
        if self.current != 0 {
            self.declined.push(self.generations[self.current].1.clone());
        }
        self.declined
            .retain(|site| number == 0 || *site != self.generations[number].1);
        self.current = number;
    }

    fn expected(&self) -> Snapshot {
        let file = |text: &str| format!("file 644 {text}");
        let mut expected: Snapshot = ORIGINALS
            .iter()
            .map(|(path, text)| (path.to_string(), file(text)))
            .collect();
        for (path, declaration) in &self.generations[self.current].1 {
            let own = expected.remove(*path).unwrap_or(file(""));
            let what = match declaration {
                Declaration::File(text) => file(text),
                Declaration::Part(text) => format!("{own}{text}\n"),
                Declaration::Link(target) => format!("link {target}"),
                Declaration::Absent => continue,
            };
            expected.insert(path.to_string(), what);
            expected.extend(
                path.match_indices('/')
                    .map(|(at, _)| (path[..at].to_owned(), "folder 755".to_owned())),
            );
        }
        expected.extend(
            ["etc", "var", "var/lib", "own"]
                .map(|folder| (folder.to_owned(), "folder 755".to_owned())),
        );
        expected
    }
}

fn yaml(site: &Site) -> String {
    let declare = |(path, declaration): (&&str, &Declaration)| match declaration {
        Declaration::File(text) => format!("/{path}: {{content: {text}}}"),
        Declaration::Part(text) => format!("/{path}: {{content: {text}, append: true}}"),
        Declaration::Link(target) => format!("/{path}: {{link: {target}}}"),
        Declaration::Absent => format!("/{path}: {{absent: true}}"),
    };
    format!(
        "files: {{{}}}",
        site.iter().map(declare).collect::<Vec<_>>().join(", ")
    )
}

fn edit(site: &mut Site, random: &mut fastrand::Rng) {
    let path = PATHS[random.usize(..PATHS.len())];
    let text = format!("v{}", random.u8(..3));
    site.retain(|other, _| !other.starts_with(path) && !path.starts_with(other));
    let things = [
        Declaration::File(text.clone()),
        Declaration::File(text.clone()),
        Declaration::Part(text.clone()),
        Declaration::Link(text),
        Declaration::Absent,
    ];
    site.extend(
        things
            .into_iter()
            .nth(random.usize(..6))
            .map(|declaration| (path, declaration)),
    );
}

fn run_sequence(seed: u64, moves: usize) {
    let (fleet, host) = site(&[("roles/web/init.yml", &yaml(&Site::new()))]);
    ORIGINALS
        .iter()
        .for_each(|(path, text)| _ = host.root.write(path, text));
    let mut model = Model {
        offered: Site::new(),
        generations: vec![(0, Site::new())],
        current: 0,
        declined: Vec::new(),
    };
    let mut random = fastrand::Rng::with_seed(seed);
    let mut story = Vec::new();
    let mut edits = Vec::new();
    for turn in 0..moves {
        let kill = format!("kill:{}", random.usize(1..90));
        match random.u8(..8) {
            0..=3 => {
                (0..random.usize(1..4)).for_each(|_| edit(&mut model.offered, &mut random));
                publish(&fleet, &[("roles/web/init.yml", &yaml(&model.offered))]);
                story.push(format!("publish {} and {kill}", yaml(&model.offered)));
                with_fault(&host, &["switch"], &kill);
            }
            4 | 5 => {
                let number = random.usize(..model.generations.len());
                story.push(format!("roll back to {number} and {kill}"));
                with_fault(&host, &["rollback", &number.to_string()], &kill);
                host.fetch(&["recover"]).ok();
                if generation(&host) == number as u64 && number != model.current {
                    model.roll_back(number);
                }
                assert_eq!(snapshot(&host), model.expected(), "seed {seed}: {story:#?}");
            }
            _ => {
                let files = model.generations[model.current]
                    .1
                    .iter()
                    .filter(|(_, declaration)| matches!(declaration, Declaration::File(_)));
                let Some((path, _)) = random.choice(files.collect::<Vec<_>>()) else {
                    continue;
                };
                edits.push(format!("local edit {turn}."));
                host.root.write(path, &edits[edits.len() - 1]);
                story.push(format!("edit {path} and {kill}"));
                with_fault(&host, &["switch"], &kill);
            }
        }
        let run = host.fetch(&["switch"]);
        model.switch();
        let found = (run.code, generation(&host), snapshot(&host));
        assert_eq!(
            found,
            (Some(0), model.current as u64, model.expected()),
            "seed {seed}: {story:#?}{}",
            run.output()
        );
    }
    assert!(
        edits.iter().all(|edit| state_holds(&host, edit)),
        "seed {seed}: an edit was lost"
    );
}

#[test]
fn the_host_always_holds_what_the_model_says() {
    let (seeds, moves) = if is_thorough() { (20, 50) } else { (2, 25) };
    (0..seeds).for_each(|seed| run_sequence(seed, moves));
}
