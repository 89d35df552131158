//! Runs a job for each host on all cores, with a progress bar if there is a terminal.

use imprint_data::diagnostic::Diagnostics;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rayon::prelude::*;
use std::sync::Arc;

/// Runs `work` on each host in parallel, and collects the results in the order of `hosts`.
pub(crate) fn each_host<T: Send>(
    doing: &'static str,
    hosts: &[Arc<str>],
    work: impl Fn(&Arc<str>) -> (Option<T>, Diagnostics) + Sync,
) -> (Vec<T>, Diagnostics) {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} hosts, {eta} left");
    let bar = ProgressBar::new(hosts.len() as u64)
        .with_message(doing)
        .with_style(style.expect("the template is valid"));
    let problems = Mutex::new(Diagnostics::new());
    let visit = |host: &Arc<str>| {
        let (result, found) = work(host);
        if !found.is_empty() {
            problems.lock().append(found);
        }
        bar.inc(1);
        result
    };
    let results = hosts
        .par_iter()
        .with_max_len(64)
        .filter_map(visit)
        .collect();
    bar.finish_and_clear();
    (results, problems.into_inner())
}
