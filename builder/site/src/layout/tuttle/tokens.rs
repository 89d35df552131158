//! What `$tuttle:NAME$` stands for.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;

use super::syntax::{TOKEN_START, Word};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};

const MAX_TOKEN_DEPTH: usize = 64;
const MAX_NAME_BYTES: usize = 16 << 10;
/// For the text that tokens add within one `Roles.conf`, and within one template.
pub(crate) const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// The `define`s and directory tags of one environment.
pub(crate) struct Definitions {
    environment: String,
    all: Vec<Definition>,
    /// Positions in `all`, in order.
    by_name: HashMap<String, Vec<usize>>,
}

struct Definition {
    words: Vec<Word>,
    is_tag: bool,
    span: Span,
}

/// The hosts that hold a role, sorted, or nothing if no environment has such a role.
pub(crate) type Members<'a> = &'a dyn Fn(&str) -> Option<Arc<[String]>>;

type Expansion = Result<Arc<str>, Diagnostic>;

/// Works out each definition once.
pub(crate) struct Expander<'a> {
    definitions: &'a Definitions,
    /// Unknown while the roles are still being read.
    members: Option<Members<'a>>,
    known: RefCell<HashMap<usize, Expansion>>,
    pending: RefCell<Vec<usize>>,
    expanded: Cell<usize>,
    pub warnings: RefCell<Diagnostics>,
}

impl Definitions {
    pub(crate) fn new(environment: &str) -> Self {
        Self {
            environment: environment.to_owned(),
            all: Vec::new(),
            by_name: HashMap::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn define(&mut self, name: String, words: &[Word], span: &Span) {
        self.add(
            name,
            Definition {
                words: words.to_vec(),
                is_tag: false,
                span: span.clone(),
            },
        );
    }

    pub(crate) fn define_tag(&mut self, name: String, path: &Word, span: &Span) {
        self.add(
            name,
            Definition {
                words: vec![path.clone()],
                is_tag: true,
                span: span.clone(),
            },
        );
    }

    /// Expands a word with the definitions read so far, for a name that is needed before the file
    /// ends.
    pub(crate) fn expand_early(&self, word: &Word) -> Result<String, Diagnostic> {
        let expander = self.expander(None);
        let names = expander.word(word)?;
        if expander.expanded.get() > MAX_NAME_BYTES {
            return Err(Diagnostic::error(format!(
                "tokens in a name expand past the limit of {MAX_NAME_BYTES} bytes"
            ))
            .at(&word.span));
        }
        Ok(names)
    }

    pub(crate) fn expander<'a>(&'a self, members: Option<Members<'a>>) -> Expander<'a> {
        Expander {
            definitions: self,
            members,
            known: RefCell::default(),
            pending: RefCell::default(),
            expanded: Cell::new(0),
            warnings: RefCell::default(),
        }
    }

    fn add(&mut self, name: String, definition: Definition) {
        self.by_name.entry(name).or_default().push(self.all.len());
        self.all.push(definition);
    }
}

impl Expander<'_> {
    /// Each name with its last value and where that is, in the order of the file.
    pub(crate) fn all(&self) -> Vec<(&str, Expansion, &Span)> {
        let mut last: Vec<(usize, &str)> = self
            .definitions
            .by_name
            .iter()
            .filter_map(|(name, at)| Some((*at.last()?, name.as_str())))
            .collect();
        last.sort_unstable();
        last.into_iter()
            .map(|(at, name)| (name, self.definition(at), &self.definitions.all[at].span))
            .collect()
    }

    /// A word of `Roles.conf`, where `$$` is the environment's name too.
    pub(crate) fn word(&self, word: &Word) -> Result<String, Diagnostic> {
        let mut expanded = String::new();
        let mut rest = word.text();
        while let Some(dollar) = rest.find('$') {
            expanded.push_str(&rest[..dollar]);
            rest = &rest[dollar..];
            let (value, length) = match rest.strip_prefix(TOKEN_START) {
                Some(inside) => {
                    let (name, _) = inside
                        .split_once('$')
                        .ok_or_else(|| unclosed().at(&word.span))?;
                    let value = self
                        .token(name, Some(word))
                        .map_err(|problem| placed(problem, &word.span))?;
                    (value, TOKEN_START.len() + name.len() + 1)
                }
                // The second dollar of `$$tuttle:name$` starts a token.
                None if rest.starts_with("$$") && !rest[1..].starts_with(TOKEN_START) => {
                    (self.definitions.environment.as_str().into(), 2)
                }
                None => ("$".into(), 1),
            };
            self.expanded
                .set(self.expanded.get().saturating_add(value.len()));
            if self.expanded.get() > MAX_EXPANDED_BYTES {
                return Err(too_large().at(&word.span));
            }
            expanded.push_str(&value);
            rest = &rest[length..];
        }
        Ok(expanded + rest)
    }

    pub(crate) fn words(&self, words: &[Word]) -> Result<String, Diagnostic> {
        Ok(words
            .iter()
            .map(|word| self.word(word))
            .collect::<Result<Vec<_>, _>>()?
            .join(" "))
    }

    /// `inside` is what stands between `$tuttle:` and `$`. `within` is the word of `Roles.conf`
    /// that has it, if any.
    pub(crate) fn token(&self, inside: &str, within: Option<&Word>) -> Expansion {
        let name = without_spaces(inside);
        match (name.split_once(':'), self.definitions.by_name.get(&name)) {
            (Some(("hosts", role)), _) => Ok(self.hosts(role)?.join(" ").into()),
            (Some(("hosts_by_line", role)), _) => Ok(self.hosts(role)?.join("\n").into()),
            (_, Some(positions)) if let Some(position) = self.choose(&name, positions, within) => {
                self.definition(position)
            }
            _ if name == "id" => Ok(self.definitions.environment.as_str().into()),
            _ => {
                let names = self
                    .definitions
                    .by_name
                    .keys()
                    .map(String::as_str)
                    .chain(["id"]);
                Err(
                    Diagnostic::error(format!("the token `{name}` is not defined"))
                        .suggest(&name, names),
                )
            }
        }
    }

    pub(crate) fn hosts(&self, role: &str) -> Result<Arc<[String]>, Diagnostic> {
        let members = self
            .members
            .ok_or_else(|| Diagnostic::error("a list of hosts cannot be used here"))?;
        members(role)
            .ok_or_else(|| Diagnostic::error(format!("no environment has a role `{role}`")))
    }

    /// The last `define` wins. But a word means the nearest `dir` above it by a tag, and a `define`
    /// can build on the earlier value of its own name.
    fn choose(&self, name: &str, positions: &[usize], within: Option<&Word>) -> Option<usize> {
        let last = *positions.last()?;
        let Some(word) = within else {
            return Some(last);
        };
        let above = positions[..positions.partition_point(|&at| at < word.defined_before)]
            .last()
            .copied();
        let is_own = self
            .pending
            .borrow()
            .last()
            .is_some_and(|pending| positions.binary_search(pending).is_ok());
        let all = &self.definitions.all;
        match above {
            _ if is_own => above,
            Some(above) if all[above].is_tag => Some(above),
            Some(above) if above != last => {
                let warning = Diagnostic::warning(format!(
                    "`{name}` is defined again further on, and that value is used"
                ))
                .at(&word.span)
                .also(&all[last].span, "the last `define` wins")
                .note("Tuttle itself would use the earlier value on this line");
                self.warnings.borrow_mut().push(warning);
                Some(last)
            }
            _ => Some(last),
        }
    }

    fn definition(&self, position: usize) -> Expansion {
        if let Some(known) = self.known.borrow().get(&position) {
            return known.clone();
        }
        let Definition { words, span, .. } = &self.definitions.all[position];
        if self.pending.borrow().contains(&position) {
            return Err(Diagnostic::error("this definition depends on itself").at(span));
        }
        if self.pending.borrow().len() >= MAX_TOKEN_DEPTH {
            return Err(Diagnostic::error(format!(
                "tokens nest deeper than the limit of {MAX_TOKEN_DEPTH}"
            ))
            .at(span));
        }
        self.pending.borrow_mut().push(position);
        let value = self.words(words).map(Arc::from);
        self.pending.borrow_mut().pop();
        self.known.borrow_mut().insert(position, value.clone());
        value
    }
}

pub(crate) fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Points at `span`, unless the problem is in a definition and says so.
pub(crate) fn placed(problem: Diagnostic, span: &Span) -> Diagnostic {
    if problem.span().is_some() {
        problem
    } else {
        problem.at(span)
    }
}

pub(crate) fn unclosed() -> Diagnostic {
    Diagnostic::error(format!("this `{TOKEN_START}` has no closing `$`"))
}

pub(crate) fn too_large() -> Diagnostic {
    Diagnostic::error(format!(
        "tokens expand past the limit of {} MiB",
        MAX_EXPANDED_BYTES >> 20
    ))
}
