//! The file of one node or class.

use std::sync::Arc;

use imprint_data::diagnostic::{Diagnostic, Diagnostics, SourceFile, Span};
use imprint_data::engine::overlay::{Expression, Rules, Tree};
use imprint_data::yaml::{self, Dialect, YamlNode};

const KEYS: [&str; 5] = [
    "classes",
    "applications",
    "parameters",
    "exports",
    "environment",
];

pub(crate) struct Entity {
    pub name: Arc<str>,
    pub classes: Vec<ClassName>,
    /// What it adds, and what its `~name` entries take from the entities before it.
    pub applications: Vec<(Arc<str>, Span)>,
    pub removed_applications: Vec<Arc<str>>,
    pub parameters: Tree,
    pub exports: Tree,
    pub environment: Option<Arc<str>>,
    pub asks_all_environments: bool,
    pub warnings: Vec<Diagnostic>,
}

pub(crate) struct ClassName {
    pub written: Arc<str>,
    /// Present if the name has references.
    pub computed: Option<Expression>,
    pub span: Span,
}

impl ClassName {
    pub(crate) fn new(written: Arc<str>, span: &Span, rules: &Rules) -> Result<Self, Diagnostic> {
        let computed = written
            .contains('$')
            .then(|| Expression::text_with_rules(&written, span, rules));
        Ok(Self {
            computed: computed.transpose()?,
            written,
            span: span.clone(),
        })
    }
}

impl Entity {
    pub(crate) fn parse(
        source: &Arc<SourceFile>,
        name: &Arc<str>,
        rules: &Rules,
    ) -> Result<Self, Diagnostics> {
        let (file, mut warnings) = yaml::parse_with_warnings(source, Dialect::PyYaml)?;
        for entry in file
            .entries()?
            .iter()
            .filter(|entry| !KEYS.contains(&&*entry.name))
        {
            if let Some(meant) = imprint_data::diagnostic::nearest(&entry.name, KEYS) {
                let warning =
                    Diagnostic::warning(format!("reclass does not read `{}`", entry.name));
                warnings.push(
                    warning
                        .at(&entry.key.span)
                        .label(format!("did you mean `{meant}`?")),
                );
            }
        }
        let items = |key| file.get(key).map_or(&[][..], YamlNode::items);
        let tree = |key| {
            file.get(key)
                .map_or_else(|| Ok(Tree::default()), |node| Tree::compile(node, rules))
        };
        let class =
            |node: &YamlNode| ClassName::new(absolute(node.text()?, name), &node.span, rules);
        let parameters = tree("parameters")?;
        let mut entity = Self {
            name: name.clone(),
            classes: items("classes")
                .iter()
                .map(class)
                .collect::<Result<_, _>>()?,
            applications: Vec::new(),
            removed_applications: Vec::new(),
            asks_all_environments: parameters.asks_all_environments(),
            parameters,
            exports: tree("exports")?,
            environment: file
                .get("environment")
                .filter(|node| !node.is_null())
                .map(YamlNode::text)
                .transpose()?
                .cloned(),
            warnings,
        };
        for node in items("applications") {
            let application = node.text()?;
            match application.strip_prefix('~') {
                Some(removed) => {
                    entity.applications.retain(|(added, _)| &**added != removed);
                    entity.removed_applications.push(removed.into());
                }
                None => entity
                    .applications
                    .push((application.clone(), node.span.clone())),
            }
        }
        Ok(entity)
    }
}

/// Each leading dot of `class` drops one part from the end of `within`, the name of the entity that
/// lists it.
fn absolute(class: &Arc<str>, within: &str) -> Arc<str> {
    let relative = class.trim_start_matches('.');
    match class.len() - relative.len() {
        0 => class.clone(),
        dots => match within.rsplitn(dots + 1, '.').nth(dots) {
            Some(parent) => format!("{parent}.{relative}").into(),
            None => relative.into(),
        },
    }
}
