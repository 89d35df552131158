//! A mirror in an S3, Google Cloud Storage or Azure bucket.

use super::bucket_proxy::ProxyConnector;

use super::lease::Lease;
use super::pace::Pace;
use super::{
    Lock, LockKind, Lookup, OBJECTS_FOLDER, ObjectFile, ObjectTotals, Reader, Spool, StoredFile,
    Writer,
};
use super::{choose_tls_provider, each_request};
use anyhow::Result;
use futures_util::TryStreamExt;
use imprint_format::Link;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Attribute, Attributes, Error, ObjectMeta, ObjectStore, ObjectStoreExt};
use object_store::{ClientConfigKey, PutMode, PutOptions, RetryConfig, UpdateVersion};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use url::Url;

/// The `Cache-Control` of objects, which never change.
pub const CACHE_FOREVER: &str = "public, max-age=31536000, immutable";
/// The `Cache-Control` of files that change, such as `head`.
pub const CACHE_BRIEFLY: &str = "public, max-age=10";

/// For more objects than this, listing the 256 folders is cheaper than a request for each.
const MAX_HEAD_REQUESTS: usize = 512;
/// The library allows a request 30 seconds, sending included. This lets a piece of a file through
/// at 64 kbit/s.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);
const RETRY_FOR: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// The same bucket, with time enough for a large body.
    uploads: Arc<dyn ObjectStore>,
    runtime: Arc<Runtime>,
}

impl Bucket {
    /// Credentials come from the provider's usual environment variables.
    pub(super) fn open(url: &Url) -> Result<Self> {
        choose_tls_provider();
        Ok(Self {
            store: connect(url, None)?,
            uploads: connect(url, Some(UPLOAD_TIMEOUT))?,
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
        let store = if path.starts_with(OBJECTS_FOLDER) {
            &self.uploads
        } else {
            &self.store
        };
        self.runtime
            .block_on(store.put_opts(&path.into(), bytes.into(), options))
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
        let missing = self.missing(spool.links())?;
        let mut pace = Pace::default();
        let mut rest = &missing[..];
        while !rest.is_empty() {
            let (batch, after) = rest.split_at(pace.batch_length(rest.iter().map(|it| it.size)));
            let started = Instant::now();
            each_request(batch, |link| {
                let bytes = spool.read(link)?;
                Ok(self.put(&link.path(), bytes, PutMode::Overwrite, CACHE_FOREVER)?)
            })?;
            pace.record(batch.iter().map(|it| it.size).sum(), started.elapsed());
            rest = after;
        }
        Ok(missing.iter().map(|link| link.size).collect())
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

/// `timeout` replaces the library's limit on the time for one request.
fn connect(url: &Url, timeout: Option<Duration>) -> Result<Arc<dyn ObjectStore>> {
    let retry = RetryConfig {
        max_retries: 6,
        retry_timeout: timeout.unwrap_or(RETRY_FOR),
        ..RetryConfig::default()
    };
    // The three builders have the same methods, but no trait in common.
    macro_rules! build {
        ($builder:ident, $key:ident) => {{
            let mut builder = $builder::from_env()
                .with_url(url.as_str())
                .with_retry(retry)
                .with_http_connector(ProxyConnector);
            if let Some(timeout) = timeout {
                let key = $key::Client(ClientConfigKey::Timeout);
                builder = builder.with_config(key, format!("{}s", timeout.as_secs()));
            }
            Box::new(builder.build()?)
        }};
    }
    let store: Box<dyn ObjectStore> = match url.scheme() {
        "gs" => build!(GoogleCloudStorageBuilder, GoogleConfigKey),
        "az" => build!(MicrosoftAzureBuilder, AzureConfigKey),
        _ => build!(AmazonS3Builder, AmazonS3ConfigKey),
    };
    let prefix = Path::from_url_path(url.path())?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

fn found<T>(result: Result<T, Error>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}
