//! The system's own registers, each changed with the system's own tools.

pub mod accounts;
pub mod init;
pub mod os;
pub mod packages;
pub mod services;
pub mod users;
