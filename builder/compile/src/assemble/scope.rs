//! Resolves, lowers and renders one environment's share of a host.

use super::AssembledScope;
use super::cluster::Cluster;
use crate::lower::lower;
use crate::render::compose::{PathDrafts, compose};
use crate::render::{Context, Dependencies, Renderer};
use imprint_data::diagnostic::Diagnostics;
use imprint_site::classify::Classified;
use imprint_site::layer::LayerKind;
use imprint_site::resolve::{check_variables, resolve};
use std::sync::Arc;

/// The part of the assembler that the threads which run templates share.
pub(super) struct ScopeAssembler {
    pub renderer: Renderer,
    pub cluster: Cluster,
}

impl ScopeAssembler {
    /// The scope at `position` among the host's, unless it has errors, and all its problems.
    pub(super) fn assemble(
        self: &Arc<Self>,
        host: &Arc<Classified>,
        position: usize,
    ) -> (Option<AssembledScope>, Diagnostics) {
        let this = self.clone();
        let host = host.clone();
        let assembled = self.renderer.supervise(move || {
            let mut problems = Diagnostics::new();
            let scope = this.scope(&host, position, &mut problems);
            (scope.filter(|_| !problems.has_errors()), problems)
        });
        assembled.unwrap_or_else(|problem| (None, problem.into()))
    }

    /// What each layer says about each path of the scope at `position`.
    pub(super) fn drafts(
        self: &Arc<Self>,
        host: &Arc<Classified>,
        position: usize,
    ) -> Result<PathDrafts, Diagnostics> {
        let values = resolve(&self.renderer.site, &host.identity, &host.scopes[position])?;
        let context = Context::new(host, position, values);
        let this = self.clone();
        self.renderer.supervise(move || {
            let mut problems = Diagnostics::new();
            let lowered = lower(
                &this.renderer,
                &context,
                &mut Dependencies::default(),
                &mut problems,
            );
            let drafts = compose(
                &this.renderer.site.root,
                context.scope(),
                &lowered.statements,
                &mut problems,
            );
            for layer in &context.scope().layers {
                problems.append(layer.contents().problems.clone());
            }
            problems.into_result(drafts)
        })?
    }

    fn scope(
        &self,
        host: &Arc<Classified>,
        position: usize,
        problems: &mut Diagnostics,
    ) -> Option<AssembledScope> {
        let classified = &host.scopes[position];
        problems.append(classified.problems.clone());
        for layer in &classified.layers {
            // The warnings of a shared layer are given once, by the check of the site.
            for found in [&layer.problems, &layer.contents().problems] {
                if found.has_errors() || (layer.kind == LayerKind::Host && !found.is_empty()) {
                    problems.append(found.clone());
                }
            }
        }
        let values =
            problems.ok_or_report(resolve(&self.renderer.site, &host.identity, classified))?;
        check_variables(classified, &values, problems);
        let context = Context::new(host, position, values);
        let mut dependencies = Dependencies::default();
        let lowered = lower(&self.renderer, &context, &mut dependencies, problems);
        let mut files =
            self.renderer
                .render(&context, &lowered.statements, &mut dependencies, problems);
        files.varying.extend(lowered.programs);
        let mut actions = lowered.scope;
        let waits = self.cluster.waits(
            &self.renderer.site,
            &context,
            &lowered.awaited,
            &mut actions.steps,
            problems,
        );
        problems.extend(dependencies.doubts.drain(..));
        actions.secrets = dependencies
            .secrets
            .values
            .iter()
            .filter(|value| !value.trim().is_empty())
            .cloned()
            .collect();
        Some(AssembledScope {
            actions,
            files,
            waits,
            dependencies,
            for_lock: lowered.for_lock,
            share: None,
            depends_on_fleet: !lowered.awaited.is_empty() || classified.is_wiped(),
        })
    }
}
