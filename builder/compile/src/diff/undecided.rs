//! What may change in ways that only a key could show.
//!
//! Without a key, an encrypted template is one placeholder whatever it reads, and a template that
//! looks into a secret may take another branch, or make the same text of two placeholders.

use super::{Action, Change, Kind};
use crate::assemble::{Assembler, Host};
use crate::reuse::Fingerprinter;
use imprint_data::fingerprint::Fingerprint;
use imprint_data::value::{SecretPart, Value};
use imprint_format::Digest;
use imprint_site::Site;
use imprint_site::classify::Classified;
use imprint_site::layer::Suffixes;
use imprint_site::resolve::resolve;
use std::collections::BTreeSet;
use std::sync::Arc;

/// One side of a comparison, for one host.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub assembler: &'a Assembler,
    pub fingerprinter: &'a Fingerprinter<'a>,
    pub host: &'a Host,
}

/// A template that cannot be read, or cannot be run faithfully, without a key.
pub(super) struct SecretTemplate {
    kind: Kind,
    name: String,
    /// A declaration names it, and so may hand it an `item`.
    declared: bool,
    encrypted: bool,
}

/// The secret templates that a host's files and steps are made from.
pub(super) fn secret_templates(assembler: &Assembler, host: &Host) -> Vec<SecretTemplate> {
    let undecided = host.scopes.iter().flat_map(|it| &it.dependencies.undecided);
    let sources: BTreeSet<&str> = secret_places(host)
        .filter(|place| Suffixes::of(place).1.encrypted && Suffixes::of(place).1.template)
        .chain(undecided.map(|name| &**name))
        .collect();
    if sources.is_empty() {
        return Vec::new();
    }
    let mut templates = Vec::new();
    let mut of_steps = sources.clone();
    let positions = 0..host.classified.scopes.len();
    let drafts = positions.filter_map(|position| assembler.drafts(&host.classified, position).ok());
    for (path, draft) in drafts.flatten() {
        for part in &draft.parts {
            if let Some(file) = &part.file
                && part.suffixes.template
                && (part.suffixes.encrypted || sources.contains(&*file.name))
            {
                of_steps.remove(&*file.name);
                templates.push(SecretTemplate {
                    kind: Kind::File,
                    name: path.to_string(),
                    declared: part.statement.is_some(),
                    encrypted: part.suffixes.encrypted,
                });
            }
        }
    }
    templates.extend(of_steps.into_iter().map(|source| SecretTemplate {
        kind: Kind::Script,
        name: source.to_owned(),
        declared: true,
        encrypted: Suffixes::of(source).1.encrypted,
    }));
    templates
}

/// Adds a change for each of `templates` that could read something new, and one if the host uses
/// another ciphertext to no visible effect.
pub(super) fn add(
    sides: [Side<'_>; 2],
    templates: &[SecretTemplate],
    other_hosts_differ: impl FnOnce() -> bool,
    changes: &mut Vec<Change>,
) {
    let differs = |digest: fn(Side<'_>) -> Option<Digest>| {
        let [old, new] = sides.map(digest);
        old.is_none() || old != new
    };
    if !templates.is_empty() {
        let reason = if differs(readable) {
            Some("a value or file that it can read differs")
        } else {
            other_hosts_differ().then_some("what `hosts()` can tell it differs")
        };
        let declarations = differs(|side| side.fingerprinter.host(&side.host.classified));
        for SecretTemplate {
            kind,
            name,
            declared,
            encrypted,
        } in templates
        {
            let own = (*declared && declarations).then_some("its declaration may differ");
            if let Some(reason) = reason.or(own)
                && !changes
                    .iter()
                    .any(|it| it.kind == *kind && it.name == *name)
            {
                let cause = if *encrypted {
                    "is encrypted"
                } else {
                    "looks into a secret"
                };
                let detail = format!("its template {cause}, and {reason}");
                changes.push(Change::uncertain(*kind, name, detail));
            }
        }
    }
    if changes.is_empty() && differs(ciphertexts) {
        let detail = "a secret that its templates read was encrypted anew".to_owned();
        changes.push(Change::uncertain(Kind::Host, "host", detail));
    }
}

impl Change {
    pub(super) fn uncertain(kind: Kind, name: &str, detail: String) -> Self {
        Self {
            details: vec![detail],
            certain: false,
            ..Self::new(kind, name, Action::Changed)
        }
    }
}

/// Whether `hosts()` could give any template another answer. It sees only hosts that hold a role.
pub(super) fn other_hosts_differ(sites: [(&Site, &Fingerprinter<'_>); 2]) -> bool {
    let names: BTreeSet<&Arc<str>> = sites.iter().flat_map(|(site, _)| site.hosts()).collect();
    names.into_iter().any(|name| {
        let visible = sites.map(|(site, fingerprinter)| {
            let host = site.manages(name).then(|| site.classify(name))?;
            let has_roles = host.scopes.iter().any(|scope| !scope.roles.is_empty());
            has_roles.then_some((site, fingerprinter.host(&host), host))
        });
        match visible {
            [Some(old), Some(new)] => {
                (old.1.is_none() || old.1 != new.1)
                    && values(old.0, &old.2) != values(new.0, &new.2)
            }
            [old, new] => old.is_some() || new.is_some(),
        }
    })
}

fn values(site: &Site, host: &Classified) -> Option<Digest> {
    let mut fingerprint = Fingerprint::new();
    for scope in &host.scopes {
        let values = resolve(site, &host.identity, scope).ok()?;
        fingerprint
            .value(&values.parameters.into())
            .value(&values.built_in.into());
    }
    Some(fingerprint.finish())
}

/// A hash of the host's values, and of the files that its templates can include.
fn readable(side: Side<'_>) -> Option<Digest> {
    let host = &side.host.classified;
    let mut fingerprint = Fingerprint::new();
    fingerprint.digest(values(side.assembler.site(), host)?);
    for layer in host.scopes.iter().flat_map(|scope| &scope.layers) {
        layer
            .hash_files(fingerprint.text(&layer.name), layer.file_name())
            .ok()?;
    }
    Some(fingerprint.finish())
}

/// A hash of the encrypted parameters that the host uses.
fn ciphertexts(side: Side<'_>) -> Option<Digest> {
    fn hash(value: &Value, used: &BTreeSet<&str>, fingerprint: &mut Fingerprint) {
        match value {
            Value::List(items) => items.iter().for_each(|it| hash(it, used, fingerprint)),
            Value::Map(map) => map.iter().for_each(|(_, it)| hash(it, used, fingerprint)),
            Value::Secret(secret) => {
                let is_used = |part: &SecretPart| matches!(part, SecretPart::Encrypted { span, .. } if used.contains(&*span.place()));
                if secret.parts().iter().any(is_used) {
                    fingerprint.value(value);
                }
            }
            _ => {}
        }
    }
    let used: BTreeSet<&str> = secret_places(side.host).collect();
    let host = &side.host.classified;
    let mut fingerprint = Fingerprint::new();
    for scope in host.scopes.iter().filter(|_| !used.is_empty()) {
        let values = resolve(side.assembler.site(), &host.identity, scope).ok()?;
        hash(&values.parameters.into(), &used, &mut fingerprint);
    }
    Some(fingerprint.finish())
}

fn secret_places(host: &Host) -> impl Iterator<Item = &str> {
    let scopes = host.scopes.iter();
    scopes
        .flat_map(|scope| &scope.dependencies.secrets.places)
        .map(String::as_str)
}
