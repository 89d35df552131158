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

/// How bytes go into a zstd frame. Readers need not tell the two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Compressed,
    /// For bytes with a secret among them: the frame's size follows from their number alone, and so
    /// does not show whether other text in it repeats the secret.
    Stored,
}

impl Framing {
    pub fn frame(self, plain: &[u8]) -> Vec<u8> {
        match self {
            Self::Compressed => compress(plain),
            Self::Stored => store(plain),
        }
    }
}

/// A frame of raw blocks (RFC 8878, section 3.1.1). The library has no level that never compresses.
fn store(plain: &[u8]) -> Vec<u8> {
    const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    /// One segment, whose size follows in 8 bytes.
    const DESCRIPTOR: u8 = 0b1110_0000;
    const MAX_BLOCK_BYTES: usize = 128 << 10;

    let mut frame = Vec::with_capacity(zstd_safe::compress_bound(plain.len()));
    frame.extend(MAGIC);
    frame.push(DESCRIPTOR);
    frame.extend((plain.len() as u64).to_le_bytes());
    let mut rest = plain;
    loop {
        let (block, after) = rest.split_at(rest.len().min(MAX_BLOCK_BYTES));
        // The lowest bit marks the last block, and the next two are 0 for a raw one.
        let header = (block.len() << 3) | usize::from(after.is_empty());
        frame.extend_from_slice(&header.to_le_bytes()[..3]);
        frame.extend_from_slice(block);
        if after.is_empty() {
            return frame;
        }
        rest = after;
    }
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
