//! `fetch`: everything that runs on a host.
//!
//! Each folder uses only those after it in this list:
//!
//! | Folder | Job |
//! |---|---|
//! | `cli` | Arguments in, text and exit codes out |
//! | `switch` | Choose a generation, go to it, judge it, and go back |
//! | `resources` | Accounts, packages, services and the site's scripts |
//! | `files` | From the files that are desired and observed to a plan, and its atomic commit |
//! | `remote` | Mirrors, downloads, check-ins and self-upgrade |
//! | `state` | What the host remembers: generations, the store, and what is still owed |
//! | `os` | The disk, other programs, the clock and output |

pub mod cli;
mod files;
mod os;
mod remote;
mod resources;
mod state;
mod switch;
