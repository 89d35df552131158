//! What each field of an account held before a switch or a rollback changed it.

use super::{Account, Field};
use crate::state::undo::Recorded;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FormerField {
    #[serde(flatten)]
    pub account: Account,
    pub field: Field,
    pub old: Option<String>,
}

impl Recorded for FormerField {
    type Subject = (Account, Field);

    fn subject(&self) -> Self::Subject {
        (self.account.clone(), self.field.clone())
    }
}
