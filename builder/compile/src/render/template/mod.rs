//! Jinja templates, each memoised on the values that it read.

mod context;
mod engine;
mod errors;
mod filters;
mod member;
mod objects;
mod trace;

pub(crate) use context::Context;

use super::item::{Bytes, MAX_TEXT_BYTES};
use super::{Consulted, Revealer};
use crate::memory_limit::{Overruns, with_limit};
use crate::record::Question;
use engine::read_template;
use errors::TemplateText;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::memo::Memo;
use imprint_data::text::plain_lines;
use imprint_data::value::Value;
use imprint_site::Site;
use imprint_site::layer::SiteFile;
use member::Member;
use minijinja::{Environment, Error, ErrorKind};
use objects::Render;
use parking_lot::RwLock;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use trace::Replay;
use trace::Trace;

const MAX_REMEMBERED_BYTES: usize = 64 << 20;
/// A template reads different values on each way through it. Trying too many costs more than rendering.
const MAX_TRACES: usize = 8;

pub(crate) struct Templates {
    site: Arc<Site>,
    revealer: Revealer,
    engine: Environment<'static>,
    /// By the template's file.
    remembered: RwLock<foldhash::HashMap<u64, Vec<Remembered>>>,
    remembered_bytes: AtomicUsize,
    pub overruns: Overruns,
    members: Memo<Question, Result<minijinja::Value, Diagnostic>>,
}

pub(crate) struct Output {
    pub bytes: Arc<Bytes>,
    pub consulted: Consulted,
}

struct Remembered {
    trace: Trace,
    by_answers: foldhash::HashMap<Vec<u8>, Arc<Output>>,
}

impl Templates {
    pub(crate) fn new(site: &Arc<Site>, revealer: Revealer) -> Arc<Self> {
        Arc::new(Self {
            site: site.clone(),
            revealer,
            engine: engine::new(site.root.clone()),
            remembered: RwLock::default(),
            remembered_bytes: AtomicUsize::new(0),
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

    /// `decrypted` stands in for the file's text. Also says whether the result is particular to the host.
    pub(crate) fn render(
        self: &Arc<Self>,
        context: &Arc<Context>,
        file: &SiteFile,
        decrypted: Option<&[u8]>,
        role: Option<&Arc<str>>,
        item: Option<&Value>,
    ) -> Result<(Arc<Output>, bool), Diagnostic> {
        if let Some(known) = self.recall(context, file, role, item) {
            return Ok(known);
        }
        self.overruns.check_may_run(&file.name)?;
        let render = Render {
            templates: self.clone(),
            context: context.clone(),
            item: item.cloned(),
            role: role.cloned(),
            trace: Trace::with_room(),
            consulted: Consulted::default(),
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
        // A host's own text is seldom wanted again, but one that lists other hosts is dear to make.
        let dear = !render.consulted.questions.is_empty();
        let extent = if dear {
            Replay::Whole
        } else {
            Replay::UntilHostSpecific
        };
        let answers = render.trace.replay(context, item, role, extent);
        let output = Arc::new(Output {
            bytes: Bytes::new(bytes),
            consulted: render.consulted,
        });
        if dear || !answers.own {
            self.remember(file, render.trace, answers.key.as_bytes(), &output);
        }
        Ok((output, answers.own))
    }

    fn evaluate(
        &self,
        file: &SiteFile,
        decrypted: Option<&[u8]>,
        globals: minijinja::Value,
    ) -> Result<Vec<u8>, Error> {
        let text = decrypted
            .map(|bytes| String::from_utf8(plain_lines(bytes)))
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

    fn recall(
        &self,
        context: &Context,
        file: &SiteFile,
        role: Option<&Arc<str>>,
        item: Option<&Value>,
    ) -> Option<(Arc<Output>, bool)> {
        let remembered = self.remembered.read();
        remembered.get(&file.id)?.iter().find_map(|known| {
            let answers = known.trace.replay(context, item, role, Replay::Whole);
            Some((
                known.by_answers.get(answers.key.as_bytes())?.clone(),
                answers.own,
            ))
        })
    }

    fn remember(&self, file: &SiteFile, trace: Trace, answers: &[u8], output: &Arc<Output>) {
        let cost = 256 + output.bytes.bytes.len() + answers.len() + trace.len();
        let mut remembered = self.remembered.write();
        // Starting afresh keeps what is in demand, since that soon comes back.
        if self.remembered_bytes.fetch_add(cost, Ordering::Relaxed) > MAX_REMEMBERED_BYTES {
            remembered.clear();
            self.remembered_bytes.store(cost, Ordering::Relaxed);
        }
        let known = remembered.entry(file.id).or_default();
        let position = known
            .iter()
            .position(|it| it.trace == trace)
            .unwrap_or(known.len());
        if position == known.len() && position < MAX_TRACES {
            known.push(Remembered {
                trace,
                by_answers: foldhash::HashMap::default(),
            });
        }
        if let Some(known) = known.get_mut(position) {
            known.by_answers.insert(answers.to_vec(), output.clone());
        }
    }

    fn members(&self, question: &Question) -> Result<minijinja::Value, Diagnostic> {
        self.members.get_or_make(question, || {
            let holders = self
                .site
                .census()
                .holders(question.environment.as_deref(), &question.role)?;
            Ok(holders
                .iter()
                .filter_map(|host| {
                    Member::object(&self.site, host, question.environment.as_deref())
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
