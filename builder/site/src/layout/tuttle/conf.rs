//! What an environment's `Roles.conf` and its included files declare, with tokens still in place.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::syntax::{self, Line, Word};
use super::tokens::Definitions;
use crate::classify::WIPE_ROLE;
use crate::layout::listing;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::fingerprint::Fingerprint;

pub(crate) const FILE_NAME: &str = "Roles.conf";
const MAX_INCLUDES: usize = 256;
const OUTER_DIRECTIVES: [&str; 5] = [
    "role",
    "define",
    "include",
    "config_search_path",
    "config_files_from",
];
const ROLE_DIRECTIVES: [&str; 8] = [
    "hosts", "has", "crontab", "service", "package", "file", "dir", "define",
];

pub(crate) struct Conf {
    pub name: Arc<str>,
    pub roles: IndexMap<Arc<str>, Role>,
    pub definitions: Definitions,
    /// Folders of the site. Without any, it is the environment's own.
    search_path: Vec<String>,
    /// Of every file that was read.
    pub fingerprint: Fingerprint,
    /// An error here may hide hosts.
    pub problems: Diagnostics,
    files_read: usize,
}

#[derive(Default)]
pub(super) struct Role {
    pub hosts: Vec<(String, Span)>,
    pub has: Vec<(Arc<str>, Span)>,
    /// Its `crontab`, `service`, `package`, `file` and `dir` lines.
    pub installs: Vec<Line>,
}

impl Conf {
    pub(crate) fn read(root: &Path, name: &str) -> Self {
        let mut conf = Self {
            name: name.into(),
            roles: IndexMap::new(),
            definitions: Definitions::new(name),
            search_path: Vec::new(),
            fingerprint: Fingerprint::new(),
            problems: Diagnostics::new(),
            files_read: 0,
        };
        let read = conf.read_file(root, &listing::join(name, FILE_NAME), &mut Vec::new());
        conf.problems.ok_or_report(read);
        conf
    }

    /// The first `name` on the search path.
    pub(crate) fn locate(
        &self,
        root: &Path,
        name: &str,
        span: &Span,
    ) -> Result<String, Diagnostic> {
        let own = [self.name.to_string()];
        let folders = if self.search_path.is_empty() {
            &own[..]
        } else {
            &self.search_path
        };
        let found = folders
            .iter()
            .map(|folder| listing::join(folder, name))
            // One that cannot be looked at is taken, so that reading it gives the error.
            .find(|path| listing::is_file(root, path).is_err() || root.join(path).exists());
        found.ok_or_else(|| {
            let folders = folders
                .iter()
                .map(|folder| if folder.is_empty() { "." } else { folder });
            let note = format!(
                "the search path is: {}",
                folders.collect::<Vec<_>>().join(" ")
            );
            Diagnostic::error(format!("`{name}` is not on the search path"))
                .at(span)
                .note(note)
        })
    }

    /// `chain` is the files that are being read.
    fn read_file(
        &mut self,
        root: &Path,
        path: &str,
        chain: &mut Vec<String>,
    ) -> Result<(), Diagnostic> {
        let source = listing::read_if_present(root, path)?;
        let source = source.ok_or_else(|| Diagnostic::error("this is not a file").in_file(path))?;
        self.fingerprint.text(path).text(source.text());
        self.files_read += 1;
        chain.push(path.to_owned());
        for line in syntax::parse(&source)? {
            let read = self.outer_line(root, line, chain);
            self.problems.ok_or_report(read);
        }
        chain.pop();
        Ok(())
    }

    fn outer_line(
        &mut self,
        root: &Path,
        mut line: Line,
        chain: &mut Vec<String>,
    ) -> Result<(), Diagnostic> {
        self.record_position(&mut line);
        match (line.directive.text(), &line.arguments[..]) {
            ("role", [name]) => {
                let name = self.role_name(name)?;
                self.roles.entry(name.clone()).or_default();
                for child in line.children {
                    let read = self.role_line(&name, child);
                    self.problems.ok_or_report(read);
                }
                return Ok(());
            }
            ("define", _) => self.define(&line)?,
            ("include", [file]) => {
                let path = self.locate(root, &self.definitions.expand_early(file)?, &file.span)?;
                if chain.contains(&path) {
                    let message =
                        format!("a file includes itself: {} -> {path}", chain.join(" -> "));
                    return Err(Diagnostic::error(message).at(&line.span));
                }
                if self.files_read > MAX_INCLUDES {
                    return Err(Diagnostic::error(format!(
                        "this passes the limit of {MAX_INCLUDES} includes"
                    ))
                    .at(&line.span));
                }
                self.read_file(root, &path, chain)?;
            }
            (directive @ ("config_search_path" | "config_files_from"), folders @ [_, ..]) => {
                if directive == "config_files_from" && self.search_path.is_empty() {
                    self.search_path.push(self.name.to_string());
                }
                for folder in folders {
                    self.search_path.push(listing::join(
                        &self.name,
                        &self.definitions.expand_early(folder)?,
                    ));
                }
            }
            ("role" | "include", _) => return Err(line.usage("NAME")),
            ("config_search_path" | "config_files_from", _) => return Err(line.usage("FOLDER...")),
            _ => return Err(line.unknown("outside a role", &OUTER_DIRECTIVES)),
        }
        refuse_children(&line)
    }

    fn role_line(&mut self, role: &Arc<str>, mut line: Line) -> Result<(), Diagnostic> {
        self.record_position(&mut line);
        if line.directive.text() != "dir" {
            self.problems.ok_or_report(refuse_children(&line));
        }
        let mut more = Role::default();
        match (line.directive.text(), &line.arguments[..]) {
            ("define", _) => self.define(&line)?,
            ("hosts", words) => {
                for word in words {
                    let names = self.definitions.expand_early(word)?;
                    more.hosts.extend(
                        names
                            .split_whitespace()
                            .map(|name| (name.to_owned(), word.span.clone())),
                    );
                }
            }
            ("has", words) => {
                more.has = words
                    .iter()
                    .map(|word| Ok((self.role_name(word)?, word.span.clone())))
                    .collect::<Result<_, Diagnostic>>()?;
            }
            ("dir", [tag, path, ..]) => {
                self.definitions
                    .define_tag(self.definitions.expand_early(tag)?, path, &line.span);
                line.children
                    .iter_mut()
                    .for_each(|child| self.record_position(child));
                more.installs.push(line);
            }
            ("dir", _) => return Err(line.usage("TAG PATH [owner=USER] [mode=MODE]")),
            ("crontab" | "service" | "package" | "file", _) => more.installs.push(line),
            _ => return Err(line.unknown("in a role", &ROLE_DIRECTIVES)),
        }
        let role = self.roles.entry(role.clone()).or_default();
        role.hosts.extend(more.hosts);
        role.has.extend(more.has);
        role.installs.extend(more.installs);
        Ok(())
    }

    fn define(&mut self, line: &Line) -> Result<(), Diagnostic> {
        let (name, value) = line
            .arguments
            .split_first()
            .ok_or_else(|| line.usage("NAME VALUE"))?;
        self.definitions
            .define(self.definitions.expand_early(name)?, value, &line.span);
        Ok(())
    }

    fn role_name(&self, word: &Word) -> Result<Arc<str>, Diagnostic> {
        let name = self.definitions.expand_early(word)?;
        if name.is_empty()
            || name.contains(|c: char| c == '/' || c.is_whitespace() || c.is_control())
            || name.starts_with('.')
        {
            return Err(
                Diagnostic::error(format!("{name:?} is not a valid role name")).at(&word.span),
            );
        }
        Ok(canonical_role(&name).into())
    }

    fn record_position(&self, line: &mut Line) {
        line.arguments
            .iter_mut()
            .for_each(|word| word.defined_before = self.definitions.len());
    }
}

pub(crate) fn canonical_role(name: &str) -> &str {
    if name == "wipeout" { WIPE_ROLE } else { name }
}

fn refuse_children(line: &Line) -> Result<(), Diagnostic> {
    let Some(child) = line.children.first() else {
        return Ok(());
    };
    Err(Diagnostic::error(format!(
        "this line is indented under `{}`, which takes no lines",
        line.directive.text()
    ))
    .at(&child.span))
}
