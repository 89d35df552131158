//! The site's secrets: `!secret` values and `NAME.age` files, encrypted with age.

// The age crate would have new keys be post-quantum ones, which the `age` of most distributions cannot use.
#![allow(deprecated)]

mod vault;

pub use age::x25519::{Identity, Recipient};
pub use vault::Vault;
