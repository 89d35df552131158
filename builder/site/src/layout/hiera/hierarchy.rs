//! From a host's variables to its data files.

use crate::classify::short_name;
use std::path::Path;
use std::sync::Arc;

use super::config::{LevelConfig, Locations, Pattern};
use super::glob;
use crate::layout::listing;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::engine::lookup::{DataFile, Level, Lookup};
use imprint_data::memo::Memo;
use imprint_data::value::{Map, Value};
use imprint_data::yaml::{self, Dialect};

/// Bounds the caches: a path built from a fact such as an address is never asked for again.
const CACHED_PATHS: usize = 200_000;

type Loaded = Result<Option<(Arc<DataFile>, Arc<[Diagnostic]>)>, Diagnostic>;

pub(crate) struct Hierarchy {
    root: Arc<Path>,
    levels: Vec<LevelConfig>,
    yaml_files: Memo<String, Loaded>,
    json_files: Memo<String, Loaded>,
    globs: Memo<String, Result<Arc<[String]>, Diagnostic>>,
}

impl Hierarchy {
    pub(crate) fn new(root: Arc<Path>, levels: Vec<LevelConfig>) -> Self {
        let yaml_files = Memo::bounded(CACHED_PATHS);
        let json_files = Memo::bounded(CACHED_PATHS);
        Self {
            root,
            levels,
            yaml_files,
            json_files,
            globs: Memo::bounded(CACHED_PATHS),
        }
    }

    pub(crate) fn levels(
        &self,
        host: &str,
        scope: &Map,
        warnings: &mut Diagnostics,
    ) -> Result<Vec<Level>, Diagnostic> {
        let mut levels = Vec::with_capacity(self.levels.len());
        for config in &self.levels {
            let mut level = Level::new();
            for path in self.paths(config, scope)? {
                let loaded = self.load(&path, config.dialect, host)?;
                warnings.extend(
                    loaded
                        .iter()
                        .flat_map(|(_, warnings)| warnings.iter().cloned()),
                );
                level.push(loaded.map(|(file, _)| file));
            }
            levels.push(level);
        }
        Ok(levels)
    }

    fn paths(&self, config: &LevelConfig, scope: &Map) -> Result<Vec<String>, Diagnostic> {
        let datadir = self.filled("", &config.datadir, scope)?;
        match &config.locations {
            Locations::Paths(paths) => paths
                .iter()
                .map(|path| self.filled(&datadir, path, scope))
                .collect(),
            Locations::Globs(globs) => {
                let mut paths = Vec::new();
                for pattern in globs {
                    let glob = self.filled(&datadir, pattern, scope)?;
                    let found = self
                        .globs
                        .get_or_make(&glob, || glob::expand(&self.root, &glob).map(Arc::from));
                    let place = |problem: Diagnostic| problem.also(&pattern.span, "for this glob");
                    paths.extend_from_slice(&found.map_err(place)?);
                }
                Ok(paths)
            }
            Locations::Mapped {
                list,
                element,
                path,
            } => {
                let elements = match Lookup::without_data(scope).variable(&list.text) {
                    Ok(Value::List(items)) => items.to_vec(),
                    Ok(Value::Null) => Vec::new(),
                    Ok(Value::String(text)) => {
                        Vec::from_iter((!text.is_empty()).then_some(text.into()))
                    }
                    Ok(Value::Map(map)) => map
                        .iter()
                        .map(|(key, item)| vec![key.clone().into(), item.clone()].into())
                        .collect(),
                    Ok(other) => {
                        return Err(Diagnostic::error(format!(
                            "this is {}, not a list",
                            other.kind()
                        ))
                        .at(&list.span));
                    }
                    Err(problem) => return Err(problem.at(&list.span)),
                };
                let with = |value| scope.overlaid(&Map::from_iter([(element.clone(), value)]));
                elements
                    .into_iter()
                    .map(|value| self.filled(&datadir, path, &with(value)))
                    .collect()
            }
        }
    }

    /// The path within the site that `pattern` gives below `folder`.
    fn filled(&self, folder: &str, pattern: &Pattern, scope: &Map) -> Result<String, Diagnostic> {
        let path = Lookup::without_data(scope).interpolate_path(&pattern.text, &pattern.span)?;
        if !path.starts_with('/') {
            return Ok(listing::join(folder, &path));
        }
        match Path::new(&path).strip_prefix(&self.root) {
            Ok(within) => Ok(within.to_string_lossy().into_owned()),
            Err(_) if pattern.text.starts_with('/') => {
                Err(Diagnostic::error(format!("`{path}` is outside the site"))
                    .at(&pattern.span)
                    .help("give it relative to hiera.yaml"))
            }
            // An unset variable left the slash in front, and Puppet finds no file there.
            Err(_) => Ok(String::new()),
        }
    }

    fn load(&self, path: &str, dialect: Dialect, host: &str) -> Loaded {
        let read = || {
            let Some(source) = listing::read_if_present(&self.root, path)? else {
                return Ok(None);
            };
            let (node, mut warnings) = yaml::parse_with_warnings(&source, dialect)?;
            let file = match node.entries() {
                Ok(_) => DataFile::new(&node, dialect)?,
                Err(problem) => {
                    warnings.push(
                        problem
                            .into_warning()
                            .label("so Puppet reads nothing from this file"),
                    );
                    DataFile::default()
                }
            };
            Ok(Some((Arc::new(file), warnings.into())))
        };
        // A host's own file is not cached, since no other host reads it.
        let short = short_name(host);
        let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
        if stem.split('/').any(|part| part == host || part == short) {
            return read();
        }
        let files = if dialect == Dialect::Json {
            &self.json_files
        } else {
            &self.yaml_files
        };
        files.get_or_make(path, read)
    }
}
