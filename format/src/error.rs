use crate::Link;

/// Bytes that are not what their place in a mirror, token or check-in calls for.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum FormatError {
    #[error("not a valid {what}: {why}")]
    Malformed { what: &'static str, why: String },
    #[error("the {what} is larger than the limit of {limit} bytes")]
    TooLarge { what: &'static str, limit: u64 },
    #[error("object {} is damaged: wrong length ({found} bytes, not {})", .link.hash.short(), .link.size)]
    WrongLength { link: Link, found: u64 },
    #[error("object {} is damaged: wrong hash", .link.hash.short())]
    WrongHash { link: Link },
    #[error("the {what} does not open with this key: it is for another host or fleet, or damaged")]
    WrongKey { what: &'static str },
    #[error("the bundle is for host {found}, but this is {expected}")]
    OtherHost { expected: String, found: String },
}

impl FormatError {
    pub(crate) fn malformed(what: &'static str, why: impl ToString) -> Self {
        Self::Malformed {
            what,
            why: why.to_string(),
        }
    }
}

/// Why a host does not trust a head or a key set.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Refusal {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("the mirror belongs to fleet `{found}`, not `{expected}`")]
    OtherFleet { expected: String, found: String },
    #[error("bad signature: the {what} is signed by {valid} trusted key(s) and needs {needed}")]
    TooFewSigners {
        what: &'static str,
        valid: usize,
        needed: usize,
    },
    #[error("the mirror's serial {found} is older than {seen}, which was already seen")]
    OldSerial { seen: u64, found: u64 },
    #[error(
        "the mirror's release was made from serial {found} without {seen}, which was already seen; the mirror may have put back an old head, so publish with `imprint build`"
    )]
    MadeFromOld { seen: u64, found: u64 },
    #[error("serial {0} was already seen with other content")]
    SerialReused(u64),
    #[error("the mirror's head expired {} hour(s) ago; publish again, or check this machine's clock", .now.saturating_sub(*.expires).div_ceil(3600))]
    Expired { expires: u64, now: u64 },
    #[error("the mirror's key set {found} is older than the trusted key set {trusted}")]
    OldKeys { trusted: u32, found: u32 },
    #[error("bad signature: the mirror's signing keys do not descend from the trusted ones")]
    ForeignKeys,
    #[error(
        "the mirror has no release in format {}; this program needs an upgrade",
        crate::FORMAT
    )]
    UnknownFormat,
}
