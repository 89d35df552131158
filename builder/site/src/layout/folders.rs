//! Finds a layer's file and folder by name, in any letter case, listing each folder only once.

use crate::layer::{is_junk_file, unreadable, within_site};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::memo::Memo;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

/// A folder that cannot be read is listed as having only this, with the error, so that both listing
/// it and looking for its YAML report that.
const UNREAD: &str = "init";

pub(crate) struct Folders {
    root: Arc<Path>,
    listings: Memo<String, Arc<Listing>>,
}

/// By name in lower case, without `.yml` or `.yaml`.
pub(crate) type Listing = BTreeMap<String, LayerLocation>;

/// What a site has under one name: `NAME.yml`, `NAME/`, or both. Paths are within the site.
#[derive(Clone, Debug, Default)]
pub(crate) struct LayerLocation {
    /// As it is spelled on disk, without the ending.
    pub path: String,
    /// `yml` or `yaml`.
    ending: Option<&'static str>,
    pub is_folder: bool,
    /// It stands for whatever is in a folder that cannot be listed.
    unread: bool,
    /// What is wrong with it, such as two files for one name.
    pub problem: Option<Diagnostic>,
}

impl LayerLocation {
    pub(crate) fn folder(path: &str) -> Self {
        Self {
            path: path.to_owned(),
            is_folder: true,
            ..Self::default()
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn file(&self) -> Option<String> {
        self.ending.map(|ending| format!("{}.{ending}", self.path))
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        self.unread
    }

    /// Whether it is neither YAML nor a folder.
    pub(crate) fn is_other_file(&self) -> bool {
        self.ending.is_none() && !self.is_folder && self.problem.is_none()
    }

    fn merge(&mut self, other: LayerLocation) {
        if self.is_other_file() {
            *self = other;
        } else if other.is_other_file() {
        } else if self.path != other.path || (self.ending.is_some() && other.ending.is_some()) {
            let mut both =
                [&*self, &other].map(|place| place.file().unwrap_or_else(|| place.path.clone()));
            both.sort();
            let [first, second] = both;
            self.problem = Some(
                Diagnostic::error(format!("{second} has the same name; keep one of them"))
                    .in_file(first),
            );
        } else {
            self.ending = self.ending.or(other.ending);
            self.is_folder |= other.is_folder;
            self.problem = self.problem.take().or(other.problem);
        }
    }
}

impl Folders {
    pub(crate) fn new(root: &Arc<Path>) -> Self {
        Self {
            root: root.clone(),
            listings: Memo::default(),
        }
    }

    /// `path` has no ending, and its parts may be in any letter case.
    pub(crate) fn find(&self, path: &str) -> Option<LayerLocation> {
        let mut place = LayerLocation::folder("");
        for name in path.split('/') {
            if !place.is_folder {
                return place.problem.is_some().then_some(place);
            }
            let listing = self.list(&place.path);
            if let Some(unread) = listing.get(UNREAD).filter(|it| it.is_unreadable()) {
                return Some(unread.clone());
            }
            place = listing
                .get(&name.to_lowercase())
                .filter(|it| !it.is_other_file())?
                .clone();
        }
        Some(place)
    }

    /// `folder` is spelled as on disk, and is empty for the site itself. One that is missing is
    /// empty.
    pub(crate) fn list(&self, folder: &str) -> Arc<Listing> {
        self.listings
            .get_or_make(folder, || Arc::new(self.read(folder)))
    }

    fn read(&self, folder: &str) -> Listing {
        let unread = |problem| {
            let place = LayerLocation {
                path: folder.to_owned(),
                unread: true,
                problem: Some(problem),
                ..LayerLocation::default()
            };
            [(UNREAD.to_owned(), place)].into()
        };
        let path = self.root.join(folder);
        if path.is_symlink()
            && let Err(problem) = within_site(&self.root, folder)
        {
            return unread(problem);
        }
        let entries = std::fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = match entries {
            Ok(entries) => entries,
            Err(why) if matches!(why.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Vec::new()
            }
            Err(why) => return unread(unreadable(folder, &why)),
        };
        let mut places: Vec<(String, LayerLocation)> = entries
            .iter()
            .filter_map(|entry| self.place(folder, entry))
            .collect();
        places.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        places.dedup_by(|(name, place), (earlier_name, earlier)| {
            let same = name == earlier_name;
            if same {
                earlier.merge(std::mem::take(place));
            }
            same
        });
        places.into_iter().collect()
    }

    fn place(&self, folder: &str, entry: &std::fs::DirEntry) -> Option<(String, LayerLocation)> {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| !name.starts_with('.') && !is_junk_file(name))?;
        let within = |name: &str| {
            if folder.is_empty() {
                name.to_owned()
            } else {
                [folder, "/", name].concat()
            }
        };
        let kind = entry.file_type().ok()?;
        let target = kind
            .is_symlink()
            .then(|| within_site(&self.root, &within(&name)));
        let is_folder = target.as_ref().map_or(kind.is_dir(), |target| {
            target.as_ref().is_ok_and(|path| path.is_dir())
        });
        let split = ["yml", "yaml"]
            .into_iter()
            .find_map(|ending| Some((name.strip_suffix(ending)?.strip_suffix('.')?, ending)));
        let (stem, ending) = split
            .filter(|_| !is_folder)
            .map_or((&*name, None), |(stem, ending)| (stem, Some(ending)));
        Some((
            stem.to_lowercase(),
            LayerLocation {
                path: within(stem),
                ending,
                is_folder,
                unread: false,
                problem: target.and_then(Result::err),
            },
        ))
    }
}
