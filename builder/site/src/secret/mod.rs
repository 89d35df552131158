//! The site's secrets: `!secret` values and `NAME.age` files.

mod private_key;
mod sources;
pub mod stored;
mod vault;

pub use private_key::check_no_private_key;
pub use sources::age::{Form, Identity, Recipient, encrypt, new_identity, recipient_of};
pub use sources::check_ciphertext;
pub use vault::Vault;
