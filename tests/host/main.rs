//! `fetch` on scratch roots, as any user. `IMPRINT_THOROUGH=1` tries every fault, not a sample.

mod bad_mirrors;
mod checkins;
mod checks;
mod drift;
mod environments;
mod exact_undo;
mod failures;
mod files;
mod generations;
mod hostile_packs;
mod interruptions;
mod irreversible;
mod letting_go;
mod life_cycle;
mod limits;
mod model;
mod power_cuts;
mod proxies;
mod released;
mod scripts;
mod secrets;
mod server;
mod steps;
mod support;
mod way_back;
