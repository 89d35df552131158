//! Finds every problem of a site in one run.

use crate::assemble::Assembler;
use crate::lower::check_role_renames;
use crate::progress::each_host;
use imprint_data::diagnostic::Diagnostics;
use imprint_site::layer::FileContent;
use rayon::prelude::*;

/// The problems of the site as a whole, and of all its shared layers, whether or not a host has
/// them.
pub(crate) fn check_shared(assembler: &Assembler) -> Diagnostics {
    let site = assembler.site();
    let mut problems = site.check();
    problems.ok_or_report(assembler.fetchers());
    problems.ok_or_report(assembler.lock());
    let check_layer = |layer: &std::sync::Arc<imprint_site::layer::Layer>| {
        let mut problems = layer.problems.clone();
        problems.append(layer.contents().problems.clone());
        let templates = layer
            .contents()
            .root
            .iter()
            .filter(|it| it.suffixes.template && !it.suffixes.encrypted);
        let templates = templates.filter(|it| matches!(it.file.body, FileContent::Disk { .. }));
        problems.extend(templates.filter_map(|it| assembler.check_template(&it.file).err()));
        problems
    };
    let layers = site.shared_layers();
    let roles = site.roles();
    problems.extend(check_role_renames(&layers, |name| {
        roles.iter().any(|role| &**role == name)
    }));
    let found: Vec<_> = layers.par_iter().map(check_layer).collect();
    found.into_iter().for_each(|found| problems.append(found));
    problems
}

/// The problems of the site and of every host.
pub fn check_all(assembler: &Assembler) -> Diagnostics {
    let site = assembler.site();
    let mut problems = check_shared(assembler);
    let check_host = |host: &_| {
        (
            None::<()>,
            assembler.host(site.classify(host), &[]).problems,
        )
    };
    problems.append(each_host("checking", site.hosts(), check_host).1);
    problems
}
