//! A mirror in an S3, Google Cloud Storage or Azure bucket.

use super::bucket_proxy::ProxyConnector;

use super::lease::Lease;
use super::{
    Lock, LockKind, Lookup, OBJECTS_FOLDER, ObjectFile, ObjectTotals, Reader, Spool, StoredFile,
    Writer,
};
use super::{choose_tls_provider, each_request};
use anyhow::Result;
use futures_util::TryStreamExt;
use imprint_format::Link;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Attribute, Attributes, Error, ObjectMeta, ObjectStore, ObjectStoreExt};
use object_store::{PutMode, PutOptions, RetryConfig, UpdateVersion};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use url::Url;

/// The `Cache-Control` of objects, which never change.
pub const CACHE_FOREVER: &str = "public, max-age=31536000, immutable";
/// The `Cache-Control` of files that change, such as `head`.
pub const CACHE_BRIEFLY: &str = "public, max-age=10";

/// For more objects than this, listing the 256 folders is cheaper than a request for each.
const MAX_HEAD_REQUESTS: usize = 512;

#[derive(Clone)]
pub(super) struct Bucket {
    store: Arc<dyn ObjectStore>,
    runtime: Arc<Runtime>,
}

impl Bucket {
    /// Credentials come from the provider's usual environment variables.
    pub(super) fn open(url: &Url) -> Result<Self> {
        choose_tls_provider();
        let retry = RetryConfig {
            max_retries: 6,
            retry_timeout: Duration::from_secs(60),
            ..RetryConfig::default()
        };
        let store: Box<dyn ObjectStore> = match url.scheme() {
            "gs" => Box::new(
                GoogleCloudStorageBuilder::from_env()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_http_connector(ProxyConnector)
                    .build()?,
            ),
            "az" => Box::new(
                MicrosoftAzureBuilder::from_env()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_http_connector(ProxyConnector)
                    .build()?,
            ),
            _ => Box::new(
                AmazonS3Builder::from_env()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_http_connector(ProxyConnector)
                    .build()?,
            ),
        };
        let store = Arc::new(PrefixStore::new(store, Path::from_url_path(url.path())?));
        Ok(Self {
            store,
            runtime: Arc::new(Runtime::new()?),
        })
    }

    pub(super) fn put(
        &self,
        path: &str,
        bytes: Vec<u8>,
        mode: PutMode,
        cache: &'static str,
    ) -> Result<(), Error> {
        let attributes = [
            (Attribute::CacheControl, cache),
            (Attribute::ContentType, "application/octet-stream"),
        ];
        let options = PutOptions {
            mode,
            attributes: Attributes::from_iter(attributes),
            ..PutOptions::default()
        };
        self.runtime
            .block_on(self.store.put_opts(&path.into(), bytes.into(), options))
            .map(drop)
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        Ok(self
            .runtime
            .block_on(self.store.list(Some(&folder.into())).try_collect())?)
    }

    fn missing(&self, mut links: Vec<Link>) -> Result<Vec<Link>> {
        if links.len() > MAX_HEAD_REQUESTS {
            let sizes: HashMap<_, _> = self
                .list_objects()?
                .into_iter()
                .map(|file| (file.path, file.size))
                .collect();
            links.retain(|link| sizes.get(&link.path()) != Some(&link.size));
            return Ok(links);
        }
        let missing = each_request(&links, |link| {
            let present = found(self.runtime.block_on(self.store.head(&link.path().into())))?;
            Ok(present
                .is_none_or(|file| file.size != link.size)
                .then_some(*link))
        })?;
        Ok(missing.into_iter().flatten().collect())
    }
}

impl Reader for Bucket {
    fn read(&self, path: &str, limit: u64) -> Result<Lookup> {
        self.runtime.block_on(async {
            let file = match self.store.get(&path.into()).await {
                Err(Error::NotFound { .. }) => return Ok(Lookup::Missing),
                Err(why @ Error::PermissionDenied { .. }) => {
                    return Ok(Lookup::Forbidden(why.into()));
                }
                file => file?,
            };
            // The library gives 1970 for a server that does not say.
            let modified = u64::try_from(file.meta.last_modified.timestamp())
                .ok()
                .filter(|time| *time > 0);
            let version = Some(UpdateVersion {
                e_tag: file.meta.e_tag.clone(),
                version: file.meta.version.clone(),
            });
            let mut chunks = file.into_stream();
            let mut bytes = Vec::new();
            while bytes.len() as u64 <= limit
                && let Some(chunk) = chunks.try_next().await?
            {
                bytes.extend_from_slice(&chunk);
            }
            bytes.truncate(usize::try_from(limit + 1)?);
            Ok(Lookup::Found(StoredFile {
                bytes,
                version,
                modified,
            }))
        })
    }

    fn writer(&self) -> Option<&dyn Writer> {
        Some(self)
    }
}

impl Writer for Bucket {
    fn try_lock(&self, lock_kind: LockKind) -> Result<Option<Box<dyn Lock>>> {
        Ok(Lease::try_take(self, lock_kind)?.map(|lease| Box::new(lease) as _))
    }

    fn add(&self, spool: &Spool) -> Result<ObjectTotals> {
        let sizes = each_request(&self.missing(spool.links())?, |link| {
            self.put(
                &link.path(),
                spool.read(link)?,
                PutMode::Overwrite,
                CACHE_FOREVER,
            )?;
            Ok(link.size)
        })?;
        Ok(sizes.into_iter().collect())
    }

    fn compare_and_swap(
        &self,
        path: &str,
        expected: Option<&StoredFile>,
        bytes: Vec<u8>,
    ) -> Result<bool> {
        let mode = expected
            .and_then(|stored| stored.version.clone())
            .map_or(PutMode::Create, PutMode::Update);
        match self.put(path, bytes.clone(), mode, CACHE_BRIEFLY) {
            Ok(()) => Ok(true),
            // If the answer to a write is lost, its retry fails although the file is ours.
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(self
                .read(path, bytes.len() as u64)?
                .into_file()?
                .is_some_and(|stored| stored.bytes == bytes)),
            Err(why) => Err(why.into()),
        }
    }

    fn list_objects(&self) -> Result<Vec<ObjectFile>> {
        let folders: Vec<String> = (0..=u8::MAX)
            .map(|byte| format!("{OBJECTS_FOLDER}/{byte:02x}"))
            .collect();
        let files = each_request(&folders, |folder| self.list(folder))?
            .into_iter()
            .flatten();
        Ok(files
            .map(|file| ObjectFile {
                path: file.location.into(),
                size: file.size,
            })
            .collect())
    }

    fn remove(&self, path: &str) -> Result<()> {
        found(self.runtime.block_on(self.store.delete(&path.into()))).map(drop)
    }
}

fn found<T>(result: Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}
