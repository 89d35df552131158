//! Fingerprints all that goes into a host's bundle, without rendering it. Equal fingerprints mean equal bundles.

use crate::assemble::Assembler;
use crate::record::{Inputs, Question};
use imprint_data::fingerprint::Fingerprint;
use imprint_data::memo::Memo;
use imprint_format::{Digest, FORMAT};
use imprint_site::Site;
use imprint_site::classify::Classified;

pub(crate) struct Fingerprinter<'a> {
    site: &'a Site,
    /// Of what all hosts have in common. There is none if that has errors.
    shared: Option<Digest>,
    answers: Memo<Question, Option<Digest>>,
}

impl<'a> Fingerprinter<'a> {
    pub(crate) fn new(assembler: &'a Assembler) -> Self {
        Self {
            site: assembler.site(),
            shared: shared_digest(assembler),
            answers: Memo::default(),
        }
    }

    /// There is none for a host with errors, which must be compiled in order to report them.
    pub(crate) fn host(&self, host: &Classified) -> Option<Digest> {
        if host.problems.has_errors() || host.scopes.iter().any(|scope| scope.problems.has_errors())
        {
            return None;
        }
        let identity = &host.identity;
        let mut print = Fingerprint::new();
        print
            .digest(self.shared?)
            .text(&identity.name)
            .maybe_text(identity.domain.as_deref())
            .maybe_text(identity.os.as_deref());
        print.value(&identity.facts.clone().into());
        for scope in &host.scopes {
            print.tag(b's').maybe_text(scope.environment.as_deref());
            for role in &scope.roles {
                role.includes.iter().fold(
                    print.tag(b'r').text(&role.name).flag(role.environmental),
                    |it, inner| it.tag(b'i').text(inner),
                );
            }
            scope
                .sweep
                .iter()
                .fold(&mut print, |it, prefix| it.tag(b'w').text(prefix.as_str()));
            for layer in &scope.layers {
                print
                    .tag(b'l')
                    .flag(layer.environmental)
                    .digest(layer.digest().ok()?);
            }
        }
        for scope in &host.scopes {
            if let Some(imported) = self.site.imported_parameters(&identity.name, scope).ok()? {
                print.value(&imported.into());
            }
        }
        Some(print.finish())
    }

    /// Adds the answers to the questions that the host's templates ask.
    pub(crate) fn inputs(&self, host: Digest, asked: Vec<Question>) -> Option<Inputs> {
        let mut print = Fingerprint::new();
        print.digest(host);
        for question in &asked {
            print.digest(self.answer(question)?);
        }
        Some(Inputs {
            digest: print.finish(),
            asked,
        })
    }

    fn answer(&self, question: &Question) -> Option<Digest> {
        self.answers.get_or_race(question, || {
            let holders = self
                .site
                .census()
                .holders(question.environment.as_deref(), &question.role)
                .ok();
            let mut print = Fingerprint::new();
            let digest = holders.and_then(|all| {
                all.iter().try_fold(&mut print, |print, host| {
                    Some(print.digest(self.host(host)?))
                })
            });
            digest.map(|print| print.finish())
        })
    }
}

fn shared_digest(assembler: &Assembler) -> Option<Digest> {
    let site = assembler.site();
    let mut print = Fingerprint::new();
    print
        .text(env!("CARGO_PKG_VERSION"))
        .number(FORMAT.into())
        .text(&serde_json::to_string(&site.settings.for_hosts()).ok()?);
    for (name, file) in assembler
        .fetchers()
        .ok()?
        .iter()
        .chain(&site.step_types().0.files)
    {
        print.text(name).digest(
            file.followed(&site.root)
                .and_then(|file| file.digest())
                .ok()?,
        );
    }
    Some(print.finish())
}
