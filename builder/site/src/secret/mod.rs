//! The site's secrets: `!secret` values and `NAME.age` files, encrypted with age.

// The age crate would have new keys be post-quantum ones, which the `age` of most distributions cannot use.
#![allow(deprecated)]

mod ciphertext;
pub mod stored;
mod vault;

pub use ciphertext::{Form, encrypt};
pub use vault::Vault;

pub type Identity = age::x25519::Identity;
pub type Recipient = age::x25519::Recipient;

pub fn new_identity() -> Identity {
    Identity::generate()
}

/// The `age1...` text that `keys.yml` has for an identity.
pub fn recipient_of(identity: &Identity) -> String {
    identity.to_public().to_string()
}
