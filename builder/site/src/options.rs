//! What a site is opened with, besides its own files.

use std::path::PathBuf;

/// What the command line can add to a site.
#[derive(Clone, Debug, Default)]
pub struct SiteOptions {
    /// A folder of facts files, one for each host.
    pub facts: Option<PathBuf>,
    /// The facts of a host that is in no file, given with `--fact`.
    pub ad_hoc_facts: Option<imprint_data::value::Map>,
    /// For a copy of a git revision, the paths in it that count as ignored. git is then not asked.
    pub ignored: Option<Vec<PathBuf>>,
}
