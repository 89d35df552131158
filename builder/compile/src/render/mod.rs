//! From a scope's layers and values to its files.

pub(crate) mod compose;
pub mod draft;
mod ignored;
mod item;
mod open_mode;
mod plan;
mod reveal;
pub(crate) mod sources;
mod statement;
mod template;
mod validate;

pub use item::Body;
pub(crate) use item::{Bytes, Chunk, FileUse, Item, ItemHeader, Listing};
pub use reveal::SecretMode;
pub(crate) use reveal::{PLACEHOLDER, PLACEHOLDER_PATTERN, UsedSecrets};
pub(crate) use statement::{PathKind, Statement};
pub(crate) use template::{Context, Destination, Usage};

use crate::record::RoleQuery;
use draft::Part;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::memo::Memo;
use imprint_data::value::Value;
use imprint_format::Digest;
use imprint_format::entry::EntryKind;
use imprint_site::Site;

use imprint_site::layer::{SiteFile, Suffixes};
use imprint_site::secret::check_no_private_key;
use plan::{FilePlan, PendingItem};
use std::collections::BTreeSet;
use std::sync::Arc;
use template::Templates;

/// How many file plans are cached. A fleet has far fewer kinds of host, unless a declared path
/// differs on each.
const CACHED_PLANS: usize = 256;

pub(crate) struct Renderer {
    pub site: Arc<Site>,
    pub secret_mode: SecretMode,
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
    /// All entries and scripts.
    pub fn iter(&self) -> impl Iterator<Item = &Item> {
        self.fixed.iter().chain(&self.varying)
    }
}

/// What went into a scope besides its layers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dependencies {
    pub secrets: UsedSecrets,
    pub role_queries: BTreeSet<RoleQuery>,
    /// The templates that looked into a placeholder, and so may give something else with the key.
    pub undecided: BTreeSet<Arc<str>>,
    /// Warnings about those that failed.
    pub doubts: Vec<Diagnostic>,
}

impl Dependencies {
    pub(crate) fn add(&mut self, other: &Dependencies) {
        self.secrets.add(&other.secrets);
        self.role_queries.extend(other.role_queries.iter().cloned());
        self.undecided.extend(other.undecided.iter().cloned());
        self.doubts.extend(other.doubts.iter().cloned());
    }
}

/// A chunk, and what it was made from.
pub(crate) struct RenderedChunk {
    pub chunk: Chunk,
    pub secret: bool,
    /// It read something that is particular to its host.
    host_specific: bool,
    /// What its template included, if it is a secret.
    included: Vec<Arc<SiteFile>>,
    /// The values with secrets in them that it read.
    secret_values: Vec<Value>,
}

impl Renderer {
    pub(crate) fn new(site: &Arc<Site>, secret_mode: SecretMode) -> Self {
        let templates = Templates::new(site, secret_mode.clone());
        Self {
            site: site.clone(),
            secret_mode,
            templates,
            plans: Memo::bounded(CACHED_PLANS),
        }
    }

    pub(crate) fn render(
        &self,
        context: &Arc<Context>,
        statements: &[Statement],
        dependencies: &mut Dependencies,
        problems: &mut Diagnostics,
    ) -> Files {
        let make = || Arc::new(FilePlan::new(&self.site.root, context.scope(), statements));
        let key = FilePlan::key(context.scope(), statements);
        let plan = key.map_or_else(make, |key| self.plans.get_or_make(&key, make));
        if !plan.problems.is_empty() {
            problems.append(plan.problems.clone());
        }
        let render_item = |pending: &PendingItem| {
            let made = pending.parts.iter().map(|part| {
                problems.ok_or_report(self.part(
                    context,
                    part,
                    statements,
                    pending.destination,
                    dependencies,
                ))
            });
            let made: Vec<Option<RenderedChunk>> = made.collect();
            let made = made.into_iter().collect::<Option<_>>()?;
            problems.ok_or_report(finish(context, pending, made))
        };
        Files {
            fixed: plan.fixed.clone(),
            shared: key.is_some(),
            varying: plan.varying.iter().filter_map(render_item).collect(),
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
        destination: Destination,
        dependencies: &mut Dependencies,
    ) -> Result<RenderedChunk, Diagnostic> {
        let statement = part.statement.and_then(|position| statements.get(position));
        let item = statement.and_then(|it| it.item.as_ref());
        let mut made = match (
            part.fixed_chunk(),
            &part.file,
            statement.and_then(Statement::content),
        ) {
            (Some(chunk), ..) => {
                return Ok(RenderedChunk {
                    chunk,
                    secret: false,
                    secret_values: Vec::new(),
                    host_specific: false,
                    included: Vec::new(),
                });
            }
            (_, Some(file), _) => self.file(
                context,
                file,
                part.suffixes,
                Usage {
                    role: part.role.as_ref(),
                    item,
                    destination,
                },
                dependencies,
            )?,
            (_, None, Some(content))
                if !matches!(content.value, Value::List(_) | Value::Map(_)) =>
            {
                let mut text_of =
                    |value: &_| self.secret_mode.text(value, &mut dependencies.secrets);
                let text = match destination {
                    Destination::Crontab if !content.pieces.is_empty() => {
                        template::crontab_of_content(&content.pieces, text_of)
                            .map_err(|problem| problem.at(&content.span))?
                    }
                    _ => text_of(&content.value)?,
                };
                RenderedChunk {
                    chunk: Chunk::Bytes(Bytes::new(text)),
                    secret: content.value.contains_secret(),
                    secret_values: vec![content.value.clone()],
                    host_specific: false,
                    included: Vec::new(),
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
        made.host_specific |= statement.is_some_and(|it| it.per_host);
        Ok(made)
    }

    /// Decrypts and renders `file`, as `suffixes` asks.
    pub(crate) fn file(
        &self,
        context: &Arc<Context>,
        file: &Arc<SiteFile>,
        suffixes: Suffixes,
        usage: Usage<'_>,
        dependencies: &mut Dependencies,
    ) -> Result<RenderedChunk, Diagnostic> {
        let plain = suffixes
            .encrypted
            .then(|| self.secret_mode.file(file, &mut dependencies.secrets))
            .transpose()?;
        if !suffixes.template {
            let chunk = plain.map_or_else(
                || Chunk::File(file.clone()),
                |plain| Chunk::Bytes(Bytes::new(&*plain)),
            );
            return Ok(RenderedChunk {
                chunk,
                secret: suffixes.encrypted,
                secret_values: Vec::new(),
                host_specific: false,
                included: Vec::new(),
            });
        }
        let (output, host_specific) =
            self.templates
                .render(context, file, plain.as_deref(), usage)?;
        dependencies.add(&output.dependencies);
        let secret = suffixes.encrypted || output.read_secret;
        let paths = output.secret_paths.iter();
        let secret_values = paths.filter_map(|path| context.value_at(path, usage.item));
        Ok(RenderedChunk {
            chunk: Chunk::Bytes(output.bytes.clone()),
            secret_values: secret_values.cloned().collect(),
            secret,
            host_specific,
            included: if secret {
                output.included.clone()
            } else {
                Vec::new()
            },
        })
    }
}

fn finish(
    context: &Context,
    pending: &PendingItem,
    made: Vec<RenderedChunk>,
) -> Result<Item, Diagnostic> {
    // A key that the site keeps encrypted is sent on purpose.
    for made in made.iter().filter(|it| !it.secret) {
        if let Chunk::Bytes(text) = &made.chunk {
            check_no_private_key(&text.bytes, pending.place.as_deref().unwrap_or_default())?;
        }
    }
    let mut item = pending.item.clone();
    item.layer = item
        .layer
        .filter(|_| !made.iter().any(|it| it.host_specific));
    if made.iter().any(|it| it.secret) {
        open_mode::check(context, pending, &made)?;
        let mut listing = item.header.listing.clone();
        match &mut listing {
            Listing::Entry(entry) if entry.kind == EntryKind::Append && entry.mode.is_none() => {
                let message = format!(
                    "a secret is appended to the host's own {}, which others may be able to read",
                    entry.path
                );
                return Err(Diagnostic::error(message)
                    .in_file(pending.place.clone().unwrap_or_default())
                    .help("state its `mode` under `files:`"));
            }
            Listing::Entry(entry) => entry.secret = true,
            Listing::Script(script) => script.secret = true,
        }
        item.header = ItemHeader::new(listing);
    }
    item.body.chunks = made.into_iter().map(|it| it.chunk).collect();
    ignored::check_lines(&item, pending.place.as_deref().unwrap_or_default())?;
    Ok(item)
}
