//! Keys, secrets, publishing and the fleet commands, through the real binaries.

mod alerts;
mod bucket;
mod checkins;
mod cosigning;
mod history;
mod host_names;
mod keys;
mod lock;
mod monitoring;
mod old_heads;
mod page;
mod publishing;
mod released;
mod remote;
mod rollout;
mod secrets;
mod server;
mod support;
mod waves;
