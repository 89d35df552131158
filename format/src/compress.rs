//! zstd, with a bound on every expansion.

use crate::FormatError;
use std::cell::RefCell;
use zstd::zstd_safe::{self, CCtx, CParameter, DCtx};

/// Packs are written once per host and build, so speed counts for more than the last few bytes.
const LEVEL: i32 = 1;
const PATCH_LEVEL: i32 = 3;
const ALWAYS_FITS: &str = "the buffer has room for the worst case";

thread_local! {
    // Making a context costs more than compressing a small pack.
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub fn compress(plain: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    COMPRESSOR
        .with_borrow_mut(|context| context.compress(&mut frame, plain, LEVEL))
        .expect(ALWAYS_FITS);
    frame
}

pub fn decompress(what: &'static str, frame: &[u8], limit: u64) -> Result<Vec<u8>, FormatError> {
    DECOMPRESSOR.with_borrow_mut(|context| expand(context, what, frame, limit))
}

/// A frame that gives `new` to whoever has `old`.
pub fn make_patch(old: &[u8], new: &[u8]) -> Vec<u8> {
    let window = (old.len() + new.len())
        .next_power_of_two()
        .ilog2()
        .clamp(10, 27);
    let mut context = CCtx::create();
    let parameters = [
        CParameter::CompressionLevel(PATCH_LEVEL),
        CParameter::WindowLog(window),
        CParameter::EnableLongDistanceMatching(true),
    ];
    for parameter in parameters {
        context
            .set_parameter(parameter)
            .expect("the parameters are within zstd's bounds");
    }
    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(new.len()));
    context
        .compress_with_prefix(&mut frame, new, old)
        .expect(ALWAYS_FITS);
    frame
}

pub(crate) fn apply_patch(old: &[u8], frame: &[u8], limit: u64) -> Result<Vec<u8>, FormatError> {
    let mut context = DCtx::create();
    context
        .ref_prefix(old)
        .map_err(|code| FormatError::malformed("patch", zstd_safe::get_error_name(code)))?;
    expand(&mut context, "patch", frame, limit)
}

fn expand(
    context: &mut DCtx<'_>,
    what: &'static str,
    frame: &[u8],
    limit: u64,
) -> Result<Vec<u8>, FormatError> {
    let size = zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = size.ok_or_else(|| {
        FormatError::malformed(what, "it is not a zstd frame that states its size")
    })?;
    let size = usize::try_from(size)
        .ok()
        .filter(|_| size <= limit)
        .ok_or(FormatError::TooLarge { what, limit })?;
    let mut plain = Vec::with_capacity(size);
    context
        .decompress(&mut plain, frame)
        .map_err(|code| FormatError::malformed(what, zstd_safe::get_error_name(code)))?;
    Ok(plain)
}
