//! The operating system: the disk, other programs, the clock and output.

pub mod accounts;
pub mod boot;
pub mod clock;
pub mod disk;
pub mod facts;
pub mod io_context;
pub mod links;
pub mod machine;
pub mod mapped_code;
pub mod mounts;
pub mod names;
pub mod node;
pub mod output;
pub mod parallel;
pub mod process;
pub mod release;
pub mod signals;
pub mod sys;
pub mod terminal;
pub mod user_processes;
