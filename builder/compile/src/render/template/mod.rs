//! Jinja templates, each memoised on the values that it read.

mod context;
mod engine;
mod errors;
mod filters;
mod objects;
mod other_host;
mod trace;

pub(crate) use context::Context;

use super::item::{Bytes, MAX_TEXT_BYTES};
use super::{Dependencies, SecretMode};
use crate::memory_limit::{Overruns, with_limit};
use crate::record::RoleQuery;
use engine::read_template;
use errors::TemplateText;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::memo::Memo;
use imprint_data::text::normalize_newlines;
use imprint_data::value::Value;
use imprint_site::Site;
use imprint_site::layer::SiteFile;
use minijinja::{Environment, Error, ErrorKind};
use objects::Render;
use other_host::OtherHost;
use parking_lot::RwLock;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use trace::Replay;
use trace::Trace;

const MAX_CACHED_BYTES: usize = 64 << 20;
/// How many traces are cached for a template. Each path through it reads different values, and
/// replaying too many costs more than rendering.
const MAX_TRACES: usize = 8;

pub(crate) struct Templates {
    site: Arc<Site>,
    secret_mode: SecretMode,
    engine: Environment<'static>,
    /// By the template's file.
    cache: RwLock<foldhash::HashMap<u64, Vec<CachedOutputs>>>,
    cached_bytes: AtomicUsize,
    pub overruns: Overruns,
    members: Memo<RoleQuery, Result<minijinja::Value, Diagnostic>>,
}

pub(crate) struct Output {
    pub bytes: Arc<Bytes>,
    pub dependencies: Dependencies,
}

struct CachedOutputs {
    trace: Trace,
    by_answers: foldhash::HashMap<Vec<u8>, Arc<Output>>,
}

impl Templates {
    pub(crate) fn new(site: &Arc<Site>, secret_mode: SecretMode) -> Arc<Self> {
        Arc::new(Self {
            site: site.clone(),
            secret_mode,
            engine: engine::new(site.root.clone()),
            cache: RwLock::default(),
            cached_bytes: AtomicUsize::new(0),
            overruns: Overruns::default(),
            members: Memo::default(),
        })
    }

    pub(crate) fn check(&self, file: &SiteFile) -> Result<(), Diagnostic> {
        let explain = |error: Error| {
            let unreadable = read_template(&self.site.root, &file.name).err();
            unreadable.unwrap_or_else(|| {
                errors::explain(&self.site.root, file, &error, None, TemplateText::Public)
            })
        };
        self.engine
            .get_template(&file.name)
            .map(drop)
            .map_err(explain)
    }

    /// Renders `file`, or `decrypted` in place of its text. Also says whether the result is
    /// particular to the host.
    pub(crate) fn render(
        self: &Arc<Self>,
        context: &Arc<Context>,
        file: &SiteFile,
        decrypted: Option<&[u8]>,
        role: Option<&Arc<str>>,
        item: Option<&Value>,
    ) -> Result<(Arc<Output>, bool), Diagnostic> {
        if let Some(known) = self.cached(context, file, role, item) {
            return Ok(known);
        }
        self.overruns.check_may_run(&file.name)?;
        let render = Render {
            templates: self.clone(),
            context: context.clone(),
            item: item.cloned(),
            role: role.cloned(),
            trace: Trace::with_room(),
            dependencies: Dependencies::default(),
            missed: None,
            other_host: None,
            failure: None,
        };
        let (bytes, render) = match render.run(|globals| self.evaluate(file, decrypted, globals)) {
            (Ok(bytes), Some(render)) if render.failure.is_none() => (bytes, render),
            (result, render) => {
                let text = if decrypted.is_some() {
                    TemplateText::Secret
                } else {
                    TemplateText::Public
                };
                let error = result
                    .err()
                    .unwrap_or_else(|| ErrorKind::InvalidOperation.into());
                return Err(errors::explain(
                    &self.site.root,
                    file,
                    &error,
                    render.as_ref(),
                    text,
                ));
            }
        };
        // Output that is particular to one host is seldom reused, so it is cached only if it lists
        // other hosts, which is expensive.
        let expensive = !render.dependencies.role_queries.is_empty();
        let extent = if expensive {
            Replay::Whole
        } else {
            Replay::UntilHostSpecific
        };
        let answers = render.trace.replay(context, item, role, extent);
        let output = Arc::new(Output {
            bytes: Bytes::new(bytes),
            dependencies: render.dependencies,
        });
        if expensive || !answers.host_specific {
            self.add_to_cache(file, render.trace, answers.key.as_bytes(), &output);
        }
        Ok((output, answers.host_specific))
    }

    fn evaluate(
        &self,
        file: &SiteFile,
        decrypted: Option<&[u8]>,
        globals: minijinja::Value,
    ) -> Result<Vec<u8>, Error> {
        let text = decrypted
            .map(|bytes| String::from_utf8(normalize_newlines(bytes)))
            .transpose();
        let text =
            text.map_err(|_| Error::new(ErrorKind::SyntaxError, "the template is not text"))?;
        let template = match &text {
            Some(text) => self.engine.template_from_named_str(&file.name, text)?,
            None => self.engine.get_template(&file.name)?,
        };
        let mut output = Bounded(Vec::with_capacity(template.source().len() + 256));
        with_limit(&file.name, || {
            template.render_captured_to(globals, &mut output).map(drop)
        })?;
        Ok(output.0)
    }

    fn cached(
        &self,
        context: &Context,
        file: &SiteFile,
        role: Option<&Arc<str>>,
        item: Option<&Value>,
    ) -> Option<(Arc<Output>, bool)> {
        let cache = self.cache.read();
        cache.get(&file.id)?.iter().find_map(|known| {
            let answers = known.trace.replay(context, item, role, Replay::Whole);
            Some((
                known.by_answers.get(answers.key.as_bytes())?.clone(),
                answers.host_specific,
            ))
        })
    }

    fn add_to_cache(&self, file: &SiteFile, trace: Trace, answers: &[u8], output: &Arc<Output>) {
        let cost = 256 + output.bytes.bytes.len() + answers.len() + trace.len();
        let mut cache = self.cache.write();
        // A full cache is simply cleared: the entries in use are soon added again.
        if self.cached_bytes.fetch_add(cost, Ordering::Relaxed) > MAX_CACHED_BYTES {
            cache.clear();
            self.cached_bytes.store(cost, Ordering::Relaxed);
        }
        let known = cache.entry(file.id).or_default();
        let position = known
            .iter()
            .position(|it| it.trace == trace)
            .unwrap_or(known.len());
        if position == known.len() && position < MAX_TRACES {
            known.push(CachedOutputs {
                trace,
                by_answers: foldhash::HashMap::default(),
            });
        }
        if let Some(known) = known.get_mut(position) {
            known.by_answers.insert(answers.to_vec(), output.clone());
        }
    }

    fn members(&self, query: &RoleQuery) -> Result<minijinja::Value, Diagnostic> {
        self.members.get_or_make(query, || {
            let hosts_with_role = self
                .site
                .census()
                .hosts_with_role(query.environment.as_deref(), &query.role)?;
            Ok(hosts_with_role
                .iter()
                .filter_map(|host| {
                    OtherHost::object(&self.site, host, query.environment.as_deref())
                })
                .collect())
        })
    }
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if (self.0.len() + bytes.len()) as u64 > MAX_TEXT_BYTES {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
