//! The data engines, which turn a host's layers into its parameters.

pub mod python;
