//! `reclass-config.yml`.

use std::path::Path;

use fancy_regex::Regex;

use super::mappings::Mapping;
use crate::layout::listing;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::engine::overlay::Rules;
use imprint_data::value::Value;
use imprint_data::yaml::{self, Dialect, YamlNode};

const CONFIG_STEM: &str = "reclass-config";

/// Settings that change reclass's syntax or storage, and the only value of each that is supported.
const FIXED: [(&str, &str); 7] = [
    ("storage_type", "yaml_fs"),
    ("delimiter", ":"),
    ("escape_character", "\\"),
    ("dict_key_override_prefix", "~"),
    ("dict_key_constant_prefix", "="),
    ("reference_sentinels", r#"["${","}"]"#),
    ("export_sentinels", r#"["$[","]"]"#),
];

pub(crate) struct Config {
    pub rules: Rules,
    pub nodes: String,
    pub classes: String,
    pub compose_node_name: bool,
    pub automatic_parameters: bool,
    pub default_environment: String,
    pub mappings: Vec<Mapping>,
    pub mappings_match_path: bool,
    /// The classes that may be missing.
    pub optional_classes: Vec<Regex>,
    pub warn_of_missing_classes: bool,
    pub ignore_failed_node: bool,
    pub ignore_failed_render: bool,
}

impl Config {
    /// Other keys are for reclass's command line, and are ignored, as its library does.
    pub(crate) fn read(root: &Path) -> Result<Self, Diagnostic> {
        let source = listing::read_yaml_if_present(root, CONFIG_STEM)?;
        let file = File(
            source
                .map(|source| yaml::parse(&source, Dialect::PyYaml))
                .transpose()?,
        );
        file.refuse_unsupported()?;
        let mappings = file
            .items("class_mappings")
            .iter()
            .map(Mapping::parse)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            rules: Rules {
                allow_none_override: file.flag("allow_none_override")?.unwrap_or(false),
                allow_scalar_over_dict: file.flag("allow_scalar_over_dict")?.unwrap_or(false),
                allow_scalar_over_list: file.flag("allow_scalar_over_list")?.unwrap_or(false),
                allow_list_over_scalar: file.flag("allow_list_over_scalar")?.unwrap_or(false),
                allow_dict_over_scalar: file.flag("allow_dict_over_scalar")?.unwrap_or(false),
                strict_constant_parameters: file
                    .flag("strict_constant_parameters")?
                    .unwrap_or(true),
                ignore_overwritten_missing_references: file
                    .flag("ignore_overwritten_missing_references")?
                    .unwrap_or(true),
                ..Rules::RECLASS
            },
            nodes: file.folder("nodes_uri", "nodes")?,
            classes: file.folder("classes_uri", "classes")?,
            compose_node_name: file.flag("compose_node_name")?.unwrap_or(false),
            automatic_parameters: file.flag("automatic_parameters")?.unwrap_or(true),
            default_environment: file.text("default_environment", "base")?.to_owned(),
            mappings,
            mappings_match_path: file.flag("class_mappings_match_path")?.unwrap_or(false),
            optional_classes: file.optional_classes()?,
            warn_of_missing_classes: file.flag("ignore_class_notfound_warning")?.unwrap_or(true),
            ignore_failed_node: file.flag("inventory_ignore_failed_node")?.unwrap_or(false),
            ignore_failed_render: file
                .flag("inventory_ignore_failed_render")?
                .unwrap_or(false),
        })
    }
}

struct File(Option<YamlNode>);

impl File {
    fn get(&self, key: &str) -> Option<&YamlNode> {
        self.0.as_ref()?.get(key).filter(|node| !node.is_null())
    }

    fn items(&self, key: &str) -> &[YamlNode] {
        self.get(key).map_or(&[], YamlNode::items)
    }

    fn text<'a>(&'a self, key: &str, default: &'a str) -> Result<&'a str, Diagnostic> {
        self.get(key)
            .map_or(Ok(default), |node| node.text().map(|text| &**text))
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, Diagnostic> {
        let read = |node: &YamlNode| match node.to_value(Dialect::PyYaml)? {
            Value::Bool(on) => Ok(on),
            Value::Int(number) => Ok(number != 0),
            _ => Err(node.expected("`true` or `false`")),
        };
        self.get(key).map(read).transpose()
    }

    fn refuse_unsupported(&self) -> Result<(), Diagnostic> {
        self.0.as_ref().map(YamlNode::entries).transpose()?;
        for (key, supported) in FIXED {
            if let Some(node) = self.get(key)
                && let given = node.to_value(Dialect::PyYaml)?.to_string()
                && given != supported
            {
                let problem = Diagnostic::error(format!("imprint cannot use `{key}: {given}`"))
                    .at(&node.span);
                return Err(problem.label(format!("only `{supported}` is supported")));
            }
        }
        Ok(())
    }

    /// An absolute base is where the inventory is deployed. The site is taken to be a checkout of
    /// that.
    fn folder(&self, key: &str, default: &str) -> Result<String, Diagnostic> {
        let base = self.text("inventory_base_uri", ".")?;
        let path = Path::new(base).join(self.text(key, default)?);
        let within = if base.starts_with(['/', '~']) {
            path.strip_prefix(base).unwrap_or(&path)
        } else {
            &path
        };
        if within.is_absolute() {
            let problem = Diagnostic::error(format!("`{key}` is outside the site"))
                .at(self.get(key).map(|it| &it.span));
            return Err(problem.help("give it relative to `inventory_base_uri`"));
        }
        Ok(listing::join("", &within.to_string_lossy()))
    }

    fn optional_classes(&self) -> Result<Vec<Regex>, Diagnostic> {
        if !self.flag("ignore_class_notfound")?.unwrap_or(false) {
            return Ok(Vec::new());
        }
        match self.items("ignore_class_notfound_regexp") {
            [] => Ok(Regex::new("").into_iter().collect()),
            patterns => patterns
                .iter()
                .map(|node| regex(&format!("^(?:{})", node.text()?), node))
                .collect(),
        }
    }
}

pub(crate) fn regex(pattern: &str, node: &YamlNode) -> Result<Regex, Diagnostic> {
    Regex::new(pattern).map_err(|why| {
        Diagnostic::error(format!("invalid regular expression: {why}")).at(&node.span)
    })
}
