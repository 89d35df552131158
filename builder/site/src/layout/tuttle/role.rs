//! Turns the lines of a role into a layer.

use imprint_data::text::{ensure_final_newline, normalize_newlines, single_quoted};
use std::path::Path;
use std::sync::Arc;

use super::conf::Conf;
use super::syntax::{Line, Word};
use super::template;
use super::tokens::Expander;
use crate::declare::{Dir, File, LayerFile, Package, Service};
use crate::layer::{Contents, FileContent, FileTree, ScriptFile, SiteFile};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, MAX_SOURCE_BYTES, Span};
use imprint_data::typed::{Mode, Spanned};

const DIR_DIRECTIVES: [&str; 5] = ["file", "tree", "release", "forcelink", "setup"];

pub(crate) struct RoleBuilder<'a> {
    root: &'a Path,
    conf: &'a Conf,
    expander: &'a Expander<'a>,
    /// The layer's name, which also keeps its sources apart from those of other layers.
    name: &'a str,
    declared: LayerFile,
    sources: FileTree,
    /// The paths of its `dir` and `file` lines.
    paths: Vec<Spanned<String>>,
    services: Vec<(String, Spanned<String>)>,
    setup: String,
    problems: Diagnostics,
}

/// What happens to the tokens in the files of a folder.
#[derive(Clone, Copy, PartialEq)]
enum Tokens {
    Fill,
    Keep,
}

#[derive(Default)]
struct Options {
    owner: Option<String>,
    mode: Option<Mode>,
}

pub(crate) fn cron_prefix(environment: &str) -> String {
    format!("/etc/cron.d/{environment}-")
}

pub(crate) fn service_prefix(environment: &str) -> String {
    format!("/etc/init.d/{environment}.")
}

impl<'a> RoleBuilder<'a> {
    pub(crate) fn new(
        root: &'a Path,
        conf: &'a Conf,
        expander: &'a Expander<'a>,
        name: &'a str,
    ) -> Self {
        Self {
            root,
            conf,
            expander,
            name,
            declared: LayerFile::default(),
            sources: FileTree::default(),
            paths: Vec::new(),
            services: Vec::new(),
            setup: String::new(),
            problems: Diagnostics::new(),
        }
    }

    pub(crate) fn build(mut self, lines: &[Line]) -> (LayerFile, Contents, Diagnostics) {
        for line in lines {
            let added = self.line(line);
            self.problems.ok_or_report(added);
        }
        for (name, script) in self.services {
            let span = script.span.clone();
            let restart = self.paths.iter().cloned().chain([script]).collect();
            self.declared.services.push(
                name,
                Service {
                    restart,
                    ..Service::default()
                },
                span,
            );
        }
        // A `post` script runs once the files are in place and before services start, as Tuttle's
        // `setup` does.
        let post = (!self.setup.is_empty()).then(|| {
            let text = format!("#!/bin/sh\nset -e\n{}", self.setup).into_bytes();
            let file = SiteFile::script(format!("the setup of {}", self.name), &text);
            ScriptFile {
                name: "post".to_owned(),
                file,
                encrypted: false,
            }
        });
        let contents = Contents {
            tree: self.sources,
            scripts: Vec::from_iter(post),
            ..Contents::default()
        };
        (self.declared, contents, self.problems)
    }

    fn line(&mut self, line: &Line) -> Result<(), Diagnostic> {
        match line.directive.text() {
            "dir" => self.dir(line),
            "file" => {
                let (words, options) = self.arguments(line)?;
                let [source, path] = &words[..] else {
                    return Err(line.usage("TEMPLATE /PATH [owner=USER] [mode=MODE]"));
                };
                self.paths.push(absolute(path)?.clone());
                self.file(source, path, options, &line.span)
            }
            _ if line.arguments.is_empty() => Err(line.usage("NAME...")),
            directive => line
                .arguments
                .iter()
                .try_for_each(|word| self.named(directive, word)),
        }
    }

    fn named(&mut self, directive: &str, word: &Word) -> Result<(), Diagnostic> {
        let environment = &self.conf.name;
        let span = &word.span;
        for name in self.expander.word(word)?.split_whitespace() {
            if directive == "package" {
                let (name, version) = name
                    .split_once('=')
                    .map_or((name, None), |(name, it)| (name, Some(it.to_owned())));
                self.declared.packages.push(
                    name,
                    Package {
                        rollback: None,
                        version,
                        absent: None,
                    },
                    span.clone(),
                );
                continue;
            }
            if name.contains('/') {
                return Err(Diagnostic::error(format!(
                    "the name of a {directive} cannot have a slash"
                ))
                .at(span));
            }
            let (template, path, mode) = match directive {
                "crontab" => (
                    format!("cron.{name}"),
                    cron_prefix(environment) + name,
                    0o644,
                ),
                _ => (
                    format!("service.{name}"),
                    service_prefix(environment) + name,
                    0o755,
                ),
            };
            let file = unix_text(&*self.template(&spanned(template, span))?)?;
            let source = Some(self.add_source(file, span));
            let file = File {
                source,
                verbatim: Some(true),
                mode: Some(Mode(mode)),
                ..File::default()
            };
            self.declared.files.push(path.as_str(), file, span.clone());
            if directive == "service" {
                self.services
                    .push((format!("{environment}.{name}"), spanned(path, span)));
            }
        }
        Ok(())
    }

    fn dir(&mut self, line: &Line) -> Result<(), Diagnostic> {
        let (words, Options { owner, mode }) = self.arguments(line)?;
        let [_tag, path] = &words[..] else {
            return Err(line.usage("TAG PATH [owner=USER] [mode=MODE]"));
        };
        let path = absolute(path)?.trim_end_matches('/');
        let dir = Dir {
            owner,
            mode,
            keep: Some(true),
            verbatim: Some(true),
            ..Dir::default()
        };
        self.declared
            .dirs
            .push(path, dir.clone(), line.span.clone());
        self.paths.push(spanned(path.to_owned(), &line.span));
        for child in &line.children {
            let added = self.within_dir(path, &dir, child);
            self.problems.ok_or_report(added);
        }
        Ok(())
    }

    fn within_dir(&mut self, path: &str, dir: &Dir, line: &Line) -> Result<(), Diagnostic> {
        let span = line.span.clone();
        if line.directive.text() == "setup" {
            let command = single_quoted(&self.expander.words(&line.arguments)?);
            self.setup += &format!(
                "cd \"${{IMPRINT_ROOT%/}}\"{}\n/bin/sh -c {command}\n",
                single_quoted(path)
            );
            return Ok(());
        }
        let below = |name: &str| format!("{path}/{}", crate::layout::listing::join("", name));
        let (words, options) = self.arguments(line)?;
        match (line.directive.text(), &words[..]) {
            ("file", [source]) => self.file(source, &below(source), options, &span)?,
            ("file", [source, name]) => self.file(source, &below(name), options, &span)?,
            ("tree", [source]) => {
                let source = Some(self.tree(source, Tokens::Fill)?);
                // Tuttle gives the files the folder's mode too, which is what makes scripts among
                // them executable.
                let file_mode = dir.mode.map(|mode| Mode(mode.0 & 0o777));
                self.declared.dirs.push(
                    path,
                    Dir {
                        source,
                        file_mode,
                        ..dir.clone()
                    },
                    span,
                );
            }
            ("release", [source]) => {
                let source = Some(self.tree(source, Tokens::Keep)?);
                self.declared.dirs.push(
                    path,
                    Dir {
                        source,
                        atomic: Some(true),
                        ..dir.clone()
                    },
                    span,
                );
            }
            ("forcelink", [name, target]) => {
                let link = File {
                    link: Some(target.value.clone()),
                    keep: Some(true),
                    ..File::default()
                };
                self.declared.files.push(below(name), link, span);
            }
            ("file", _) => return Err(line.usage("TEMPLATE [PATH] [owner=USER] [mode=MODE]")),
            ("tree" | "release", _) => return Err(line.usage("FOLDER")),
            ("forcelink", _) => return Err(line.usage("NAME TARGET")),
            _ => return Err(line.unknown("in a `dir`", &DIR_DIRECTIVES)),
        }
        Ok(())
    }

    fn file(
        &mut self,
        source: &Spanned<String>,
        path: &str,
        options: Options,
        span: &Span,
    ) -> Result<(), Diagnostic> {
        let source = Some(self.add_source(self.template(source)?, &source.span));
        let Options { owner, mode } = options;
        let file = File {
            source,
            owner,
            mode,
            verbatim: Some(true),
            keep: Some(true),
            ..File::default()
        };
        self.declared.files.push(path, file, span.clone());
        Ok(())
    }

    fn template(&self, name: &Spanned<String>) -> Result<Arc<SiteFile>, Diagnostic> {
        let path = self.conf.locate(self.root, name, &name.span)?;
        let file = SiteFile::open(self.root, &path)
            .map_err(|problem| problem.also(&name.span, "it is named here"))?;
        template::fill(&file, self.expander)
    }

    fn tree(
        &mut self,
        name: &Spanned<String>,
        tokens: Tokens,
    ) -> Result<Spanned<String>, Diagnostic> {
        let folder = self.conf.locate(self.root, name, &name.span)?;
        if !self.root.join(&folder).is_dir() {
            return Err(Diagnostic::error(format!("{folder} is not a folder")).at(&name.span));
        }
        let source = self.add_source(
            SiteFile::new(folder.as_str(), FileContent::Folder),
            &name.span,
        );
        for (path, file) in FileTree::read(self.root, &folder, &[], &mut self.problems).files {
            if !path.split('/').any(|part| matches!(part, "CVS" | ".svn")) {
                let file = if tokens == Tokens::Fill {
                    template::fill(&file, self.expander)
                } else {
                    Ok(file)
                };
                let key = format!("{}/{path}", source.value);
                self.sources
                    .files
                    .extend(self.problems.ok_or_report(file).map(|file| (key, file)));
            }
        }
        Ok(source)
    }

    fn add_source(&mut self, file: Arc<SiteFile>, span: &Span) -> Spanned<String> {
        let key = format!("{} {}", self.name, self.sources.files.len());
        self.sources.files.insert(key.clone(), file);
        spanned(key, span)
    }

    /// The plain arguments, and `owner=` and `mode=`.
    fn arguments(&self, line: &Line) -> Result<(Vec<Spanned<String>>, Options), Diagnostic> {
        let mut words = Vec::new();
        let mut options = Options::default();
        for word in &line.arguments {
            let text = self.expander.word(word)?;
            match text.split_once('=') {
                Some(("owner", owner)) if owner.contains(':') => {
                    options.owner = Some(owner.to_owned())
                }
                Some(("owner", owner)) => options.owner = Some(owner.replacen('.', ":", 1)),
                Some(("mode", mode)) => {
                    let mode = Mode::try_from(mode.to_owned());
                    options.mode = Some(mode.map_err(|why| Diagnostic::error(why).at(&word.span))?);
                }
                Some((option, _))
                    if !words.is_empty() && option.chars().all(|c| c.is_ascii_lowercase()) =>
                {
                    let problem =
                        Diagnostic::error(format!("unknown option `{option}`")).at(&word.span);
                    return Err(problem.suggest(option, ["owner", "mode"]));
                }
                _ => words.push(spanned(text, &word.span)),
            }
        }
        Ok((words, options))
    }
}

fn spanned(value: String, span: &Span) -> Spanned<String> {
    Spanned {
        value,
        span: span.clone(),
    }
}

fn absolute(path: &Spanned<String>) -> Result<&Spanned<String>, Diagnostic> {
    match path.starts_with('/') {
        true => Ok(path),
        false => Err(
            Diagnostic::error(format!("`{}` is not an absolute path", path.value)).at(&path.span),
        ),
    }
}

/// cron and the kernel take neither a byte-order mark nor carriage returns, and cron skips an
/// unended line.
fn unix_text(file: &SiteFile) -> Result<Arc<SiteFile>, Diagnostic> {
    if file.size() > MAX_SOURCE_BYTES {
        let message = format!(
            "a crontab or service is at most {} MiB",
            MAX_SOURCE_BYTES >> 20
        );
        return Err(Diagnostic::error(message).in_file(&*file.name));
    }
    let mut bytes = normalize_newlines(&file.read(0, MAX_SOURCE_BYTES)?).into();
    ensure_final_newline(&mut bytes);
    Ok(SiteFile::new(
        file.name.clone(),
        FileContent::Memory(bytes.into()),
    ))
}
