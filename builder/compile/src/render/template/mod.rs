//! Jinja templates, each memoised on the values that it read.

mod arguments;
mod context;
mod crontab;
mod engine;
mod errors;
mod filters;
mod keyless;
mod macros;
mod objects;
mod other_host;
mod print;
mod python;
mod rewrite;
mod secrets;
mod trace;

pub(crate) use context::Context;
pub(crate) use crontab::of_content as crontab_of_content;

use super::item::{Bytes, MAX_TEXT_BYTES};
use super::reveal::placeholder_for;
use super::{Dependencies, SecretMode};
use crate::memory_limit::{Overruns, with_limit};
use crate::record::RoleQuery;
use errors::TemplateText;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::memo::Memo;
use imprint_data::text::normalize_newlines;
use imprint_data::value::Value;
use imprint_site::Site;
use imprint_site::layer::SiteFile;
use keyless::Verdict;
use minijinja::{Environment, Error, ErrorKind};
use objects::Render;
use other_host::OtherHost;
use parking_lot::RwLock;
use rewrite::Rewrite;
use secrets::SecretReads;
use std::collections::BTreeSet;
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
    text_engine: Environment<'static>,
    crontab_engine: Environment<'static>,
    /// By the template's file.
    cache: RwLock<foldhash::HashMap<(u64, Destination), Vec<CachedOutputs>>>,
    cached_bytes: AtomicUsize,
    pub overruns: Overruns,
    members: Memo<RoleQuery, Result<minijinja::Value, Diagnostic>>,
}

/// What a template's output is for, which decides how values are written into it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Destination {
    Text,
    Crontab,
}

/// What one use of a template has besides the host's values.
#[derive(Clone, Copy)]
pub(crate) struct Usage<'a> {
    /// The role that uses it, where its includes are looked for first.
    pub role: Option<&'a Arc<str>>,
    pub item: Option<&'a Value>,
    pub destination: Destination,
}

pub(crate) struct Output {
    pub bytes: Arc<Bytes>,
    pub dependencies: Dependencies,
    /// It read a secret, whether or not that ends up in it.
    pub read_secret: bool,
    /// The keys that lead to each of those secrets.
    pub secret_paths: BTreeSet<Vec<String>>,
    pub included: Vec<Arc<SiteFile>>,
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
            text_engine: engine::new(site.root.clone(), Destination::Text),
            crontab_engine: engine::new(site.root.clone(), Destination::Crontab),
            cache: RwLock::default(),
            cached_bytes: AtomicUsize::new(0),
            overruns: Overruns::default(),
            members: Memo::default(),
        })
    }

    fn engine(&self, destination: Destination) -> &Environment<'static> {
        match destination {
            Destination::Text => &self.text_engine,
            Destination::Crontab => &self.crontab_engine,
        }
    }

    pub(crate) fn check(&self, file: &SiteFile) -> Result<(), Diagnostic> {
        let explain = |error: Error| {
            let unreadable = engine::load(&self.site.root, &file.name).err();
            unreadable.unwrap_or_else(|| {
                errors::explain(&self.site.root, file, &error, None, TemplateText::Public)
            })
        };
        self.text_engine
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
        usage: Usage<'_>,
    ) -> Result<(Arc<Output>, bool), Diagnostic> {
        let Usage {
            role,
            item,
            destination,
        } = usage;
        if let Some(known) = self.cached(context, file, usage) {
            return Ok(known);
        }
        self.overruns.check_may_run(&file.name)?;
        let run = |secrets| {
            let render = Render {
                templates: self.clone(),
                context: context.clone(),
                item: item.cloned(),
                role: role.cloned(),
                destination,
                changed: foldhash::HashMap::default(),
                trace: Trace::with_room(),
                dependencies: Dependencies::default(),
                secrets,
                secret_paths: BTreeSet::new(),
                inspected_secret: false,
                included: Vec::new(),
                missed: None,
                other_host: None,
                lacked: None,
                failure: None,
            };
            render.run(|globals| self.evaluate(file, decrypted, destination, globals))
        };
        let (bytes, mut render) = match run(SecretReads::default()) {
            (Ok(bytes), Some(render)) if render.failure.is_none() => (bytes, render),
            (result, render) => {
                let text = match decrypted {
                    Some(_) => TemplateText::Secret,
                    None => TemplateText::Public,
                };
                let error = result.err();
                let error = error.unwrap_or_else(|| ErrorKind::InvalidOperation.into());
                self.stand_in(file, &error, render, text)?
            }
        };
        render.dependencies.secrets = if self.secret_mode.has_key() {
            render.secrets.used_in(&bytes, |texts| {
                let (other, _) = run(SecretReads::masking(texts));
                !other.is_ok_and(|other| other == bytes)
            })
        } else {
            render.secrets.all_places()
        };
        if render.inspected_secret {
            render.dependencies.undecided.insert(file.name.clone());
        }
        let bytes = match destination {
            Destination::Text => bytes,
            Destination::Crontab => crontab::finish(&String::from_utf8_lossy(&bytes))
                .map_err(|problem| problem.in_file(&*file.name))?
                .into(),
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
            read_secret: !render.secrets.is_empty(),
            secret_paths: render.secret_paths,
            included: render.included,
        });
        if expensive || !answers.host_specific {
            self.add_to_cache(
                (file.id, destination),
                render.trace,
                answers.key.as_bytes(),
                &output,
            );
        }
        Ok((output, answers.host_specific))
    }

    /// What stands for the output of a template that may have failed only for want of the key.
    /// Any other failure is an error.
    fn stand_in(
        &self,
        file: &SiteFile,
        error: &Error,
        render: Option<Render>,
        text: TemplateText,
    ) -> Result<(Vec<u8>, Render), Diagnostic> {
        let problem = errors::explain(&self.site.root, file, error, render.as_ref(), text);
        let Some(mut render) = render else {
            return Err(problem);
        };
        match keyless::judge(&render, errors::innermost(error)) {
            Verdict::Mistake => return Err(problem),
            Verdict::Doubtful => render
                .dependencies
                .doubts
                .push(keyless::as_warning(problem)),
            Verdict::Expected => {}
        }
        render.inspected_secret = true;
        Ok((placeholder_for(file.name.as_bytes()).into_bytes(), render))
    }

    fn evaluate(
        &self,
        file: &SiteFile,
        decrypted: Option<&[u8]>,
        destination: Destination,
        globals: minijinja::Value,
    ) -> Result<Vec<u8>, Error> {
        let text = decrypted
            .map(|bytes| String::from_utf8(normalize_newlines(bytes)))
            .transpose();
        let text =
            text.map_err(|_| Error::new(ErrorKind::SyntaxError, "the template is not text"))?;
        let text = text
            .map(|text| Rewrite::of(&text).map(|rewrite| rewrite.text()))
            .transpose()
            .map_err(|refusal| Render::fail_plainly(refusal.problem))?;
        let engine = self.engine(destination);
        let template = match &text {
            Some(text) => engine.template_from_named_str(&file.name, text)?,
            None => engine.get_template(&file.name)?,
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
        usage: Usage<'_>,
    ) -> Option<(Arc<Output>, bool)> {
        let cache = self.cache.read();
        cache
            .get(&(file.id, usage.destination))?
            .iter()
            .find_map(|known| {
                let answers = known
                    .trace
                    .replay(context, usage.item, usage.role, Replay::Whole);
                Some((
                    known.by_answers.get(answers.key.as_bytes())?.clone(),
                    answers.host_specific,
                ))
            })
    }

    fn add_to_cache(
        &self,
        key: (u64, Destination),
        trace: Trace,
        answers: &[u8],
        output: &Arc<Output>,
    ) {
        let cost = 256 + output.bytes.bytes.len() + answers.len() + trace.len();
        let mut cache = self.cache.write();
        // A full cache is simply cleared: the entries in use are soon added again.
        if self.cached_bytes.fetch_add(cost, Ordering::Relaxed) > MAX_CACHED_BYTES {
            cache.clear();
            self.cached_bytes.store(cost, Ordering::Relaxed);
        }
        let known = cache.entry(key).or_default();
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
