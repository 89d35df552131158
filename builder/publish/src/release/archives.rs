//! The package archives of a release: where a build gets them, and which objects hold them.

use super::{Journal, Ledger, Records};
use crate::mirror::{Mirror, Web};
use anyhow::{Result, anyhow, ensure};
use imprint_compile::record::catalogues_of;
use imprint_compile::{ArchiveSources, Pieces, open_catalogue};
use imprint_data::memo::Memo;
use imprint_format::Link;
use imprint_format::bundle::OpenBundle;
use imprint_format::seal::Sealer;
use imprint_http::describe_status;
use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;
use url::Url;

/// The releases that a mirror still has, and then the repositories themselves.
pub struct Sources<'a> {
    pub(super) mirror: &'a Mirror,
    sealer: &'a Sealer,
    journal: &'a Journal,
    /// Those of a release that is not in the journal's history.
    proposed: Option<&'a Records>,
    servers: Memo<Url, Arc<Web>>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(
        mirror: &'a Mirror,
        sealer: &'a Sealer,
        journal: &'a Journal,
        proposed: Option<&'a Records>,
    ) -> Self {
        Self {
            mirror,
            sealer,
            journal,
            proposed,
            servers: Memo::default(),
        }
    }
}

impl ArchiveSources for Sources<'_> {
    fn other_catalogues(&self) -> Vec<Pieces> {
        let proposed = self.proposed.into_iter().flat_map(Records::values);
        let mut found: Vec<Pieces> = proposed.flat_map(|it| it.catalogues.clone()).collect();
        let mut seen = HashSet::new();
        for link in self.journal.history.iter().filter_map(|it| it.release) {
            // What is collected or damaged is passed over.
            let ledger = Ledger::read(self.mirror, self.sealer, link);
            for shard in ledger.iter().flat_map(|ledger| &ledger.shards) {
                if seen.insert(shard.records) {
                    let records = shard.read(self.mirror, self.sealer).unwrap_or_default();
                    found.extend(records.into_iter().flat_map(|it| it.catalogues));
                }
            }
        }
        found
    }

    fn download(&self, url: &str, path: &str) -> Result<Box<dyn Read>> {
        let url = Url::parse(url)?;
        if url.scheme() == "file" {
            let folder = url.to_file_path().map_err(|()| anyhow!("not a folder"))?;
            let file = folder.join(path);
            ensure!(file.metadata()?.is_file(), "it is not a regular file");
            return Ok(Box::new(std::fs::File::open(file)?));
        }
        let server = self
            .servers
            .get_or_make(&url, || Web::new(url.clone()).into());
        // A bucket reads a bare plus as a space.
        let response = server.get(&path.replace('%', "%25").replace('+', "%2b"), &[])?;
        ensure!(response.status().is_success(), describe_status(&response));
        Ok(Box::new(response.into_body().into_reader()))
    }
}

/// The objects that hold the archives of a bundle's catalogues. One that `is_wanted` turns down, by
/// the links of its pieces, is not read.
pub(super) fn links(
    mirror: &Mirror,
    open: &OpenBundle,
    mut is_wanted: impl FnMut(Vec<Link>) -> bool,
) -> Result<Vec<Link>> {
    let links_of = |pieces: &Pieces| Vec::from_iter(pieces.iter().map(|it| it.1.link));
    let mut links = Vec::new();
    for pieces in catalogues_of(&open.bundle, &open.deliveries) {
        if is_wanted(links_of(&pieces)) {
            let read = |link: &Link| mirror.object(link);
            let catalogue = open_catalogue(&read, &open.bundle.fleet, &pieces)?;
            links.extend(
                catalogue
                    .archives
                    .iter()
                    .flat_map(|it| links_of(&it.pieces)),
            );
        }
    }
    Ok(links)
}
