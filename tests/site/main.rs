//! The native site, from its files to a switched host.

mod authoring;
mod checkout;
mod clusters;
mod crontabs;
mod declarations;
mod diff;
mod errors;
mod every_change;
mod files;
mod incremental;
mod inspect;
mod logins;
mod main_job;
mod memory_limit;
mod mistakes;
mod ordinary;
mod parts;
mod renames;
mod roles;
mod sealing;
mod secrets;
mod sharing;
mod strangers;
mod templates;
mod tutorial;
mod vectors;
