//! From a scope's layers and values to its files.

pub(crate) mod compose;
pub mod draft;
mod item;
mod plan;
mod reveal;
pub(crate) mod sources;
mod statement;
mod template;
mod vet;

pub use item::Body;
pub(crate) use item::{Bytes, Chunk, FileUse, Item, Listed, Listing};
pub use reveal::Revealer;
pub(crate) use reveal::{Disclosed, PLACEHOLDER};
pub(crate) use statement::{Statement, Subject};
pub(crate) use template::Context;

use crate::record::Question;
use draft::Part;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::memo::Memo;
use imprint_data::value::Value;
use imprint_format::Digest;
use imprint_format::entry::EntryKind;
use imprint_site::Site;
use imprint_site::layer::{SiteFile, Treatment};
use plan::{FilePlan, Recipe};
use std::collections::BTreeSet;
use std::sync::Arc;
use template::Templates;

/// A fleet has far fewer kinds of host, unless a declared path differs on each.
const PLANS_KEPT: usize = 256;

pub(crate) struct Renderer {
    pub site: Arc<Site>,
    pub revealer: Revealer,
    templates: Arc<Templates>,
    plans: Memo<Digest, Arc<FilePlan>>,
}

/// A scope's entries and scripts.
#[derive(Clone, Default)]
pub struct Files {
    pub(crate) fixed: Arc<[Item]>,
    /// Whether other hosts may get the very same `fixed`.
    pub(crate) shared: bool,
    pub(crate) varying: Vec<Item>,
}

impl Files {
    pub fn iter(&self) -> impl Iterator<Item = &Item> {
        self.fixed.iter().chain(&self.varying)
    }
}

/// What went into a scope besides its layers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Consulted {
    pub secrets: Disclosed,
    pub questions: BTreeSet<Question>,
}

impl Consulted {
    pub(crate) fn add(&mut self, other: &Consulted) {
        self.secrets.add(&other.secrets);
        self.questions.extend(other.questions.iter().cloned());
    }
}

/// A chunk, and what it was made from.
pub(crate) struct Made {
    pub chunk: Chunk,
    secret: bool,
    /// It read something that is particular to its host.
    own: bool,
}

impl Renderer {
    pub(crate) fn new(site: &Arc<Site>, revealer: Revealer) -> Self {
        let templates = Templates::new(site, revealer.clone());
        Self {
            site: site.clone(),
            revealer,
            templates,
            plans: Memo::bounded(PLANS_KEPT),
        }
    }

    pub(crate) fn render(
        &self,
        context: &Arc<Context>,
        statements: &[Statement],
        consulted: &mut Consulted,
        problems: &mut Diagnostics,
    ) -> Files {
        let make = || Arc::new(FilePlan::new(&self.site.root, context.scope(), statements));
        let key = FilePlan::key(context.scope(), statements);
        let plan = key.map_or_else(make, |key| self.plans.get_or_make(&key, make));
        if !plan.problems.is_empty() {
            problems.append(plan.problems.clone());
        }
        let cook = |recipe: &Recipe| {
            let made = recipe
                .parts
                .iter()
                .map(|part| problems.keep(self.part(context, part, statements, consulted)));
            let made: Vec<Option<Made>> = made.collect();
            problems.keep(finish(recipe, made.into_iter().collect::<Option<_>>()?))
        };
        Files {
            fixed: plan.fixed.clone(),
            shared: key.is_some(),
            varying: plan.varying.iter().filter_map(cook).collect(),
        }
    }

    /// Runs `work`, which may render templates, so that one that takes too much memory is an error.
    pub(crate) fn supervise<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Diagnostic> {
        self.templates.overruns.supervise(work)
    }

    /// Checks only that the template parses.
    pub(crate) fn check_template(&self, file: &SiteFile) -> Result<(), Diagnostic> {
        self.templates.check(file)
    }

    fn part(
        &self,
        context: &Arc<Context>,
        part: &Part,
        statements: &[Statement],
        consulted: &mut Consulted,
    ) -> Result<Made, Diagnostic> {
        let statement = part.statement.and_then(|position| statements.get(position));
        let item = statement.and_then(|it| it.item.as_ref());
        let mut made = match (
            part.fixed_chunk(),
            &part.file,
            statement.and_then(Statement::content),
        ) {
            (Some(chunk), ..) => {
                return Ok(Made {
                    chunk,
                    secret: false,
                    own: false,
                });
            }
            (_, Some(file), _) => self.file(
                context,
                file,
                part.treatment,
                part.role.as_ref(),
                item,
                consulted,
            )?,
            (_, None, Some(content))
                if !matches!(content.value, Value::List(_) | Value::Map(_)) =>
            {
                let text = self.revealer.text(&content.value, &mut consulted.secrets)?;
                Made {
                    chunk: Chunk::Bytes(Bytes::new(text)),
                    secret: content.value.contains_secret(),
                    own: false,
                }
            }
            (_, None, content) => {
                let problem =
                    Diagnostic::error("`content` must be text").at(content.map(|it| &it.span));
                return Err(
                    problem.help("to write data out, use a template with `tojson` or `toyaml`")
                );
            }
        };
        made.own |= statement.is_some_and(|it| it.per_host);
        Ok(made)
    }

    /// Decrypts and renders `file`, as `treatment` asks.
    pub(crate) fn file(
        &self,
        context: &Arc<Context>,
        file: &Arc<SiteFile>,
        treatment: Treatment,
        role: Option<&Arc<str>>,
        item: Option<&Value>,
        consulted: &mut Consulted,
    ) -> Result<Made, Diagnostic> {
        let plain = treatment
            .encrypted
            .then(|| self.revealer.file(file, &mut consulted.secrets))
            .transpose()?;
        if !treatment.template {
            let chunk = plain.map_or_else(
                || Chunk::File(file.clone()),
                |plain| Chunk::Bytes(Bytes::new(&*plain)),
            );
            return Ok(Made {
                chunk,
                secret: treatment.encrypted,
                own: false,
            });
        }
        let (output, own) = self
            .templates
            .render(context, file, plain.as_deref(), role, item)?;
        consulted.add(&output.consulted);
        let secret = treatment.encrypted || !output.consulted.secrets.is_empty();
        Ok(Made {
            chunk: Chunk::Bytes(output.bytes.clone()),
            secret,
            own,
        })
    }
}

fn finish(recipe: &Recipe, made: Vec<Made>) -> Result<Item, Diagnostic> {
    let mut item = recipe.item.clone();
    item.layer = item.layer.filter(|_| !made.iter().any(|it| it.own));
    if made.iter().any(|it| it.secret) {
        let mut listing = item.listed.listing.clone();
        match &mut listing {
            Listing::Entry(entry) if entry.kind == EntryKind::Append && entry.mode.is_none() => {
                let message = format!(
                    "a secret is appended to the host's own {}, which others may be able to read",
                    entry.path
                );
                return Err(Diagnostic::error(message)
                    .in_file(recipe.place.clone().unwrap_or_default())
                    .help("state its `mode` under `files:`"));
            }
            Listing::Entry(entry) => entry.secret = true,
            Listing::Script(script) => script.secret = true,
        }
        item.listed = Listed::new(listing);
    }
    item.body.chunks = made.into_iter().map(|it| it.chunk).collect();
    Ok(item)
}
