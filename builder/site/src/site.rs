//! A site, whatever its layout. Opening one reads only its settings and the names of its hosts.

use crate::census::Census;
use crate::classify::{Classified, short_name};
use crate::layer::{Tree, unreadable};
use crate::layout::{self, Layout};
use crate::options::SiteOptions;
use crate::settings::Settings;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::engine::overlay::MergeCache;
use imprint_format::action::TYPES_LAYER;
use std::path::Path;
use std::sync::{Arc, OnceLock};

pub struct Site {
    /// Absolute, with no symlink in it.
    pub root: Arc<Path>,
    pub settings: Settings,
    pub layout: Box<dyn Layout>,
    pub(crate) merges: MergeCache,
    census: OnceLock<Census>,
    step_types: OnceLock<(Tree, Diagnostics)>,
}

impl Site {
    pub fn open(root: &Path, options: &SiteOptions) -> Result<Arc<Self>, Diagnostics> {
        let root: Arc<Path> = root
            .canonicalize()
            .map_err(|why| unreadable(&root.to_string_lossy(), &why))?
            .into();
        let settings = Settings::read(&root)?;
        let layout = layout::open(&root, &settings, options)?;
        Ok(Arc::new(Self {
            root,
            settings,
            layout,
            merges: MergeCache::default(),
            census: OnceLock::new(),
            step_types: OnceLock::new(),
        }))
    }

    /// Sorted.
    pub fn hosts(&self) -> &[Arc<str>] {
        self.layout.hosts()
    }

    /// The host that a person means by `typed`: its name in any letter case, or its short name.
    pub fn find_host(&self, typed: &str) -> Result<&Arc<str>, Diagnostic> {
        let hosts = self.hosts();
        if let Ok(position) = hosts.binary_search_by(|host| (**host).cmp(typed)) {
            return Ok(&hosts[position]);
        }
        let named = |part: fn(&str) -> &str| {
            hosts
                .iter()
                .filter(move |host| part(host).eq_ignore_ascii_case(typed))
        };
        let mut found: Vec<_> = named(|name| name).collect();
        if found.is_empty() {
            found.extend(named(short_name));
        }
        match found[..] {
            [host] => Ok(host),
            [one, other, ..] => Err(Diagnostic::error(format!(
                "`{typed}` could mean {one} or {other}"
            ))),
            [] => {
                let names = hosts.iter().flat_map(|host| [host, short_name(host)]);
                Err(Diagnostic::error(format!("the site has no host `{typed}`"))
                    .suggest(typed, names))
            }
        }
    }

    /// `host` is one of [`Site::hosts`].
    pub fn classify(&self, host: &Arc<str>) -> Arc<Classified> {
        let known = self.census.get().and_then(|census| census.host(host));
        known
            .cloned()
            .unwrap_or_else(|| Arc::new(self.layout.classify(host)))
    }

    /// The executables in `types/`, and what is wrong with that folder.
    pub fn step_types(&self) -> &(Tree, Diagnostics) {
        self.step_types.get_or_init(|| {
            let mut problems = Diagnostics::new();
            let found = self.root.join(TYPES_LAYER).is_dir();
            let tree = if found {
                Tree::read(&self.root, TYPES_LAYER, &[], &mut problems)
            } else {
                Tree::default()
            };
            (tree, problems)
        })
    }

    /// Classifies every host, the first time that it is called.
    pub fn census(&self) -> &Census {
        self.census.get_or_init(|| Census::take(&*self.layout))
    }
}
