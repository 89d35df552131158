//! The two documents that have a row for every managed path, and so are not JSON: a digest, and then postcard.

use anyhow::{Context, Result};
use imprint_format::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn encode(document: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(document, vec![0; size_of::<Digest>()])?;
    let (digest, body) = bytes.split_at_mut(size_of::<Digest>());
    digest.copy_from_slice(&Digest::of(body).0);
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let whole = bytes
        .split_first_chunk()
        .filter(|(digest, body)| Digest::of(body).0 == **digest);
    Ok(postcard::from_bytes(
        whole.context("it does not match its digest")?.1,
    )?)
}
