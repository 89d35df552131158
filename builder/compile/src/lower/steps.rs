//! Steps, and what they wait for on other hosts.

use super::order::{OrderedStep, known_at_build, ordered_steps};
use super::renames::former_step_names;
use super::{Lowering, Merged, WaitTarget, within_role};
use crate::arguments::{host_path, watched};
use crate::render::{Body, Chunk, Destination, FileUse, Item, ItemHeader, Listing, Usage, sources};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::fingerprint::Fingerprint;
use imprint_data::typed::{Duration, Input, References, Spanned};
use imprint_format::action::{self, Step, TYPES_LAYER, Work};
use imprint_format::entry::Script;
use imprint_site::declare::{self, SectionOf, Stage};
use imprint_site::layer::Suffixes;
use std::collections::BTreeMap;

impl Lowering<'_> {
    pub(super) fn steps(
        &mut self,
        section: SectionOf<declare::Step>,
        needs: SectionOf<declare::Need>,
        renamed_roles: &BTreeMap<String, Vec<String>>,
    ) -> Vec<Step> {
        let context = self.context;
        let needs = self.needs(needs);
        let ordered = ordered_steps(section, context.scope(), &context.values, self.problems);
        let places = Self::places(&ordered);
        let lower = |ordered: OrderedStep| {
            let role = ordered.name.rsplit_once('/').map(|(role, _)| role);
            let mut waits: Vec<String> = needs
                .iter()
                .filter(|it| it.0.as_deref() == role)
                .map(|it| it.1.clone())
                .collect();
            for target in &ordered.elsewhere {
                let (role, _) = target.rsplit_once('/').unwrap_or_default();
                let awaited = WaitTarget::Step {
                    role: role.to_owned(),
                    step: target.value.clone(),
                    by: ordered.name.clone(),
                };
                self.awaited.entry(target.value.clone()).or_insert(Spanned {
                    value: awaited,
                    span: target.span.clone(),
                });
                waits.push(target.value.clone());
            }
            let step = self.step(ordered, waits, renamed_roles);
            self.problems.ok_or_report(step)
        };
        let steps: Vec<Step> = ordered.into_iter().filter_map(lower).collect();
        self.check_renamed_steps(&steps, &places);
        steps
    }

    /// For each need, the role that has it and the name of its wait.
    fn needs(
        &mut self,
        section: SectionOf<declare::Need>,
    ) -> Vec<(Option<std::sync::Arc<str>>, String)> {
        let mut found = Vec::new();
        for (name, Merged { layer, last, body }) in self.merge(section, within_role) {
            let declare::Need { min, max } = body;
            let role = last.name.to_string();
            let by = layer.role().cloned();
            let awaited = WaitTarget::Members {
                role,
                min: min.unwrap_or(1),
                max,
                by: by.clone(),
            };
            let name = format!("needs {name}");
            self.awaited.insert(
                name.clone(),
                Spanned {
                    value: awaited,
                    span: last.span,
                },
            );
            found.push((by, name));
        }
        found
    }

    fn step(
        &mut self,
        ordered: OrderedStep,
        waits: Vec<String>,
        renamed_roles: &BTreeMap<String, Vec<String>>,
    ) -> Result<Step, Diagnostic> {
        let declare::Step {
            directory,
            on_change,
            once,
            irreversible,
            renamed_from,
            when,
            timeout,
            stage,
            // `work` reads these.
            run: _,
            r#type: _,
            data: _,
            source: _,
            // `ordered_steps` has dealt with these.
            before: _,
            after: _,
            absent: _,
        } = &ordered.declared.body;
        let mut fingerprint = Fingerprint::new();
        let work = self.work(&ordered.declared, &mut fingerprint)?;
        let when = when
            .as_ref()
            .filter(|when| matches!(known_at_build(when), Ok(None)));
        let when = when.map(|when| self.command(when)).transpose()?;
        let directory = directory
            .as_ref()
            .map(|path| host_path(path, &path.span))
            .transpose()?;
        fingerprint.text(&serde_json::json!([work, when, directory]).to_string());
        Ok(Step {
            name: ordered.name.to_string(),
            layer: ordered.declared.layer.name.clone(),
            stage: match stage {
                Some(Stage::StartLoad) => action::Stage::StartLoad,
                Some(Stage::PostLoad) | None => action::Stage::PostLoad,
            },
            work,
            digest: fingerprint.finish(),
            directory,
            on_change: watched(on_change)?,
            once: *once == Some(true),
            irreversible: *irreversible == Some(true),
            renamed_from: former_step_names(&ordered.name, renamed_from, renamed_roles),
            when,
            timeout: timeout.map(Duration::seconds),
            after: ordered.after.iter().map(ToString::to_string).collect(),
            waits,
        })
    }

    fn work(
        &mut self,
        step: &Merged<declare::Step>,
        fingerprint: &mut Fingerprint,
    ) -> Result<Work, Diagnostic> {
        let declared = &step.body;
        let span = &step.last.span;
        let has_data = declared.data.is_some() || declared.source.is_some();
        match (
            declared
                .r#type
                .as_ref()
                .filter(|name| name.value != "shell"),
            &declared.run,
        ) {
            (None, Some(run)) if !has_data => self.command(run).map(Work::Run),
            (None, None) if !has_data => {
                Err(Diagnostic::error("a step needs `run`, or a `type`").at(span))
            }
            (None, _) => Err(Diagnostic::error(
                "`data` and `source` are for a step with a `type`; a command goes in `run`",
            )
            .at(span)),
            (Some(_), Some(run)) => {
                Err(Diagnostic::error("a step with a `type` takes `data`, not `run`").at(&run.span))
            }
            (Some(name), None) if name.value == "packages" => {
                let data = declared
                    .data
                    .as_ref()
                    .ok_or_else(|| Diagnostic::error("list the packages under `data`").at(span))?;
                let names = Input::Value(data.value.clone(), data.span.clone())
                    .items(References::Literal)?;
                let packages = names.iter().map(|name| {
                    self.package(&name.text()?, &declare::Package::default(), &data.span)
                });
                packages.collect::<Result<_, _>>().map(Work::Packages)
            }
            (Some(name), None) => {
                fingerprint.digest(self.ship_type(name)?);
                Ok(Work::Typed {
                    name: name.value.clone(),
                    data: self.data(step)?,
                })
            }
        }
    }

    fn ship_type(&mut self, name: &Spanned<String>) -> Result<imprint_format::Digest, Diagnostic> {
        let site = &self.renderer.site;
        let types = &site.step_types().0.files;
        let stem = |file: &str| file.split('.').next().unwrap_or_default().to_owned();
        let found = types.get(name.as_str()).or_else(|| {
            types
                .iter()
                .find(|it| stem(it.0) == name.value)
                .map(|it| it.1)
        });
        let file = found.filter(|_| !name.contains('/')).ok_or_else(|| {
            Diagnostic::error(format!("unknown step type `{}`", name.value))
                .at(&name.span)
                .suggest(
                    name,
                    types
                        .keys()
                        .map(|file| stem(file))
                        .chain(["shell".into(), "packages".into()]),
                )
                .help(format!(
                    "a type is an executable of the site, such as types/{}",
                    name.value
                ))
        })?;
        let file = file.followed(&site.root)?;
        if !self
            .programs
            .iter()
            .any(|it| it.script().is_some_and(|script| script.name == name.value))
        {
            let script = Script {
                layer: TYPES_LAYER.into(),
                name: name.value.clone(),
                secret: false,
                pieces: Vec::new(),
            };
            let body = Body {
                chunks: vec![Chunk::File(file.clone())],
                purpose: FileUse::Hook,
            };
            self.programs.push(Item {
                header: ItemHeader::new(Listing::Script(script)),
                body,
                layer: Some(TYPES_LAYER.into()),
            });
        }
        file.digest()
    }

    fn data(&mut self, step: &Merged<declare::Step>) -> Result<String, Diagnostic> {
        let source = match (&step.body.data, &step.body.source) {
            (Some(data), None) => {
                return self
                    .renderer
                    .secret_mode
                    .text(&data.value, &mut self.dependencies.secrets);
            }
            (None, None) => return Ok(String::new()),
            (None, Some(source)) => source,
            (Some(_), Some(source)) => {
                return Err(
                    Diagnostic::error("a step has `data` or `source`, not both").at(&source.span)
                );
            }
        };
        let role = step.layer.role();
        let file = sources::file(&self.renderer.site.root, self.context.scope(), role, source)?;
        let suffixes = Suffixes::of(&file.name).1;
        let made = self.renderer.file(
            self.context,
            &file,
            suffixes,
            Usage {
                role,
                item: step.last.item.as_ref(),
                destination: Destination::Text,
            },
            self.dependencies,
        )?;
        let body = Body {
            chunks: vec![made.chunk],
            purpose: FileUse::Data,
        };
        let text = String::from_utf8(body.read()?.into_owned())
            .map_err(|_| Diagnostic::error("a step's data must be text").in_file(&*file.name))?;
        // A template may have put a secret into a form in which nothing else would recognise it.
        if made.secret {
            self.dependencies.secrets.values.insert(text.clone());
        }
        Ok(text)
    }
}
