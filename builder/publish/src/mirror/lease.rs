//! A lock on a bucket: a file that its holder keeps touching.
//!
//! Each side writes its own file and only then looks for the other's, so at least one of two rivals
//! sees the other and gives way. Ages are measured on the bucket's clock.

use super::bucket::{Bucket, CACHE_BRIEFLY};
use super::{Lock, LockKind, Writer};
use anyhow::{Context, Result, ensure};
use object_store::PutMode;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

const FOLDER: &str = "leases";
const TOUCH_EVERY: Duration = Duration::from_secs(15);
/// The holder trusts its lease for this long after a touch, and others honour it for twice as long.
const TRUSTED_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Lease {
    bucket: Bucket,
    path: String,
    /// Wall time, which goes on while a laptop sleeps.
    touched: Arc<Mutex<SystemTime>>,
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    pub(crate) fn try_take(bucket: &Bucket, lock_kind: LockKind) -> Result<Option<Self>> {
        let prefix = match lock_kind {
            LockKind::Publish => format!("{FOLDER}/publish-"),
            LockKind::Gc => format!("{FOLDER}/collect-"),
        };
        let path = format!("{prefix}{:016x}", getrandom::u64()?);
        let touched = Arc::new(Mutex::new(touch(bucket, &path)?));
        let mut lease = Self {
            bucket: bucket.clone(),
            path,
            touched,
            renewer: None,
        };
        let leases = bucket.list(FOLDER)?;
        let own = leases
            .iter()
            .find(|file| file.location.as_ref() == lease.path);
        let now = own
            .context("the bucket does not list a file that was just written")?
            .last_modified;
        for other in &leases {
            if (now - other.last_modified)
                .to_std()
                .is_ok_and(|age| age > 2 * TRUSTED_FOR)
            {
                // Its holder was killed. It does no harm if it stays.
                let _ = bucket.remove(other.location.as_ref());
            } else if !other.location.as_ref().starts_with(&prefix) {
                return Ok(None);
            }
        }
        lease.keep_alive();
        Ok(Some(lease))
    }

    fn keep_alive(&mut self) {
        let (stop, stopped) = mpsc::channel();
        let bucket = self.bucket.clone();
        let path = self.path.clone();
        let touched = self.touched.clone();
        let renewer = std::thread::spawn(move || {
            while stopped.recv_timeout(TOUCH_EVERY) == Err(RecvTimeoutError::Timeout) {
                let Ok(time) = touch(&bucket, &path) else {
                    continue;
                };
                let mut touched = touched.lock();
                // A lease that has lapsed stays lapsed: a rival may have come and gone.
                if is_fresh(*touched) {
                    *touched = time;
                }
            }
        });
        self.renewer = Some((stop, renewer));
    }
}

impl Lock for Lease {
    fn confirm(&self) -> Result<()> {
        let touched = *self.touched.lock();
        ensure!(
            is_fresh(touched),
            "the lock on the bucket lapsed; run the command again"
        );
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, renewer)) = self.renewer.take() {
            drop(stop);
            let _ = renewer.join();
        }
        // A lease that cannot be removed runs out.
        let _ = self.bucket.remove(&self.path);
    }
}

fn touch(bucket: &Bucket, path: &str) -> Result<SystemTime> {
    let before = SystemTime::now();
    bucket.put(
        path,
        b"imprint is at work here\n".to_vec(),
        PutMode::Overwrite,
        CACHE_BRIEFLY,
    )?;
    Ok(before)
}

fn is_fresh(touched: SystemTime) -> bool {
    touched.elapsed().unwrap_or_default() < TRUSTED_FOR
}
