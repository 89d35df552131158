//! `fetch`: everything that runs on a host.
//!
//! ```text
//! mirror -> poll -> store -> target -> observe -> plan -> stage -> journal -> activate
//! ```
//!
//! `transition` is that pipeline, top to bottom. `switch` and `rollback` choose where it goes, and
//! `disk` makes every write.

mod activate;
mod checkin;
pub mod cli;
mod clock;
mod diff;
mod disk;
mod download;
mod enroll;
mod facts;
mod fault;
mod files;
mod fix;
mod gc;
mod journal;
mod locate;
mod machine;
mod metrics;
mod mirror;
mod node;
mod observe;
mod parallel;
mod plan;
mod poll;
mod rollback;
mod run;
mod say;
mod schedule;
mod session;
mod sorted;
mod stage;
mod state;
mod switch;
mod sys;
mod system;
mod target;
mod transition;
mod upgrade;
mod validate;
mod wants;
