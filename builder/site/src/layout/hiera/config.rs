//! `hiera.yaml`.

use std::sync::Arc;

use imprint_data::diagnostic::{Diagnostic, SourceFile, Span};
use imprint_data::yaml::{self, Dialect, YamlNode};

const BACKEND_KEYS: [&str; 4] = ["data_hash", "lookup_key", "data_dig", "hiera3_backend"];
const LOCATION_KEYS: [&str; 7] = [
    "path",
    "paths",
    "glob",
    "globs",
    "mapped_paths",
    "uri",
    "uris",
];

pub(crate) struct LevelConfig {
    pub datadir: Pattern,
    pub dialect: Dialect,
    pub locations: Locations,
}

pub(crate) enum Locations {
    Paths(Vec<Pattern>),
    Globs(Vec<Pattern>),
    /// `path` once for each element of the variable `list`, which it reads as `element`.
    Mapped {
        list: Pattern,
        element: Arc<str>,
        path: Pattern,
    },
}

/// Text with `%{variables}`.
pub(crate) struct Pattern {
    pub text: Arc<str>,
    pub span: Span,
}

impl Pattern {
    fn of(node: &YamlNode) -> Result<Self, Diagnostic> {
        Ok(Self {
            text: node.text()?.clone(),
            span: node.span.clone(),
        })
    }
}

/// The levels, the most specific first.
pub(crate) fn parse(source: &Arc<SourceFile>) -> Result<Vec<LevelConfig>, Diagnostic> {
    let file = yaml::parse(source, Dialect::Psych)?;
    let version = get(&file, "version");
    if version
        .and_then(YamlNode::as_scalar)
        .is_none_or(|version| &*version.text != "5")
    {
        let problem =
            Diagnostic::error("imprint reads only Hiera's `version: 5`").in_file(source.path());
        return Err(problem.at(version.map(|node| &node.span)));
    }
    refuse_unknown(
        &file,
        &["version", "defaults", "hierarchy", "plan_hierarchy"],
    )?;
    let defaults = get(&file, "defaults");
    defaults
        .map(|node| refuse_unknown(node, &[&["datadir", "options"], &BACKEND_KEYS[..]].concat()))
        .transpose()?;
    let Some(hierarchy) = get(&file, "hierarchy") else {
        let common = Pattern {
            text: "common.yaml".into(),
            span: file.span.clone(),
        };
        return Ok(vec![level(
            &file,
            defaults,
            Locations::Paths(vec![common]),
        )?]);
    };
    let known = [
        &["name", "datadir", "options"],
        &BACKEND_KEYS[..],
        &LOCATION_KEYS,
    ]
    .concat();
    let read = |node| {
        refuse_unknown(node, &known)?;
        dialect(node, defaults)?;
        level(node, defaults, locations(node)?)
    };
    hierarchy.items().iter().map(read).collect()
}

/// Ruby's `:symbol` keys are read as the plain ones.
fn get<'a>(node: &'a YamlNode, key: &str) -> Option<&'a YamlNode> {
    node.get(key)
        .or_else(|| node.get(&format!(":{key}")))
        .filter(|value| !value.is_null())
}

fn refuse_unknown(node: &YamlNode, known: &[&str]) -> Result<(), Diagnostic> {
    match node
        .entries()?
        .iter()
        .find(|entry| !known.contains(&entry.name.trim_start_matches(':')))
    {
        Some(entry) => {
            let problem =
                Diagnostic::error(format!("unknown key `{}`", entry.name)).at(&entry.key.span);
            Err(problem.suggest(&entry.name, known))
        }
        None => Ok(()),
    }
}

/// The one of `keys` that `node` has.
fn one_of<'a>(
    node: &'a YamlNode,
    keys: &[&'static str],
) -> Result<Option<(&'static str, &'a YamlNode)>, Diagnostic> {
    let mut found = keys.iter().filter_map(|&key| Some((key, get(node, key)?)));
    match (found.next(), found.next()) {
        (Some((first, _)), Some((second, value))) => Err(Diagnostic::error(format!(
            "a level cannot have both `{first}` and `{second}`"
        ))
        .at(&value.span)),
        (only, _) => Ok(only),
    }
}

fn level(
    node: &YamlNode,
    defaults: Option<&YamlNode>,
    locations: Locations,
) -> Result<LevelConfig, Diagnostic> {
    let datadir = match get(node, "datadir").or_else(|| get(defaults?, "datadir")) {
        Some(datadir) => Pattern::of(datadir)?,
        None => Pattern {
            text: "data".into(),
            span: node.span.clone(),
        },
    };
    Ok(LevelConfig {
        datadir,
        dialect: dialect(node, defaults)?,
        locations,
    })
}

/// eyaml's files are YAML. Their plain values are read, and reaching an encrypted one is an error.
fn dialect(node: &YamlNode, defaults: Option<&YamlNode>) -> Result<Dialect, Diagnostic> {
    let inherited = defaults
        .map(|defaults| one_of(defaults, &BACKEND_KEYS))
        .transpose()?
        .flatten();
    let Some((kind, name)) = one_of(node, &BACKEND_KEYS)?.or(inherited) else {
        return Ok(Dialect::Psych);
    };
    match (kind, &**name.text()?) {
        ("data_hash", "yaml_data") | ("lookup_key", "eyaml_lookup_key") => Ok(Dialect::Psych),
        ("data_hash", "json_data") => Ok(Dialect::Json),
        (_, backend) => Err(Diagnostic::error(format!(
            "imprint cannot run the backend `{backend}`"
        ))
        .at(&name.span)
        .help("it reads `yaml_data` and `json_data`; export this level to one of them")),
    }
}

fn locations(node: &YamlNode) -> Result<Locations, Diagnostic> {
    let patterns = |value: &YamlNode| {
        value
            .items()
            .iter()
            .map(Pattern::of)
            .collect::<Result<Vec<_>, _>>()
    };
    match one_of(node, &LOCATION_KEYS)? {
        Some(("path" | "paths", value)) => patterns(value).map(Locations::Paths),
        Some(("glob" | "globs", value)) => patterns(value).map(Locations::Globs),
        Some(("mapped_paths", value)) => match <[Pattern; 3]>::try_from(patterns(value)?) {
            Ok([list, element, path]) => Ok(Locations::Mapped {
                list,
                element: element.text,
                path,
            }),
            Err(_) => {
                Err(value.expected("three items: a variable, a name for its elements, and a path"))
            }
        },
        _ => Err(Diagnostic::error(
            "a level needs `path`, `paths`, `glob`, `globs` or `mapped_paths`",
        )
        .at(&node.span)),
    }
}
