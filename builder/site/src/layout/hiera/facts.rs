//! A host's facts file, and the variables that Puppet makes of it.

use crate::classify::Identity;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::layer::unreadable;
use crate::layout::listing;
use imprint_data::diagnostic::{Diagnostic, SourceFile};
use imprint_data::value::{Map, Value};
use imprint_data::yaml::{self, Dialect};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const DEFAULT_ENVIRONMENT: &str = "production";

/// Facter's names that differ from the `ID` in /etc/os-release by more than their letter case.
const OS_IDS: [(&str, &str); 4] = [
    ("redhat", "rhel"),
    ("oraclelinux", "ol"),
    ("amazon", "amzn"),
    ("archlinux", "arch"),
];

/// The folder with one file for each host.
pub(crate) struct FactsFolder {
    base: PathBuf,
    /// Each host's file within `base`.
    files: BTreeMap<Arc<str>, String>,
}

impl FactsFolder {
    /// `chosen` is from the command line, and so may be anywhere.
    pub(crate) fn open(root: &Path, chosen: Option<&Path>) -> Result<Self, Diagnostic> {
        let (base, folder) = match chosen {
            None => (root.to_owned(), "facts".to_owned()),
            Some(chosen) => {
                let real = chosen
                    .canonicalize()
                    .or_else(|why| root.join(chosen).canonicalize().map_err(|_| why));
                let real = real.map_err(|why| unreadable(&chosen.to_string_lossy(), &why))?;
                let name = real
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned();
                (real.parent().unwrap_or(&real).to_owned(), name)
            }
        };
        let mut files = BTreeMap::new();
        for name in listing::files(&base, &folder, 1)? {
            let Some(host) = listing::stem(&name, &EXTENSIONS) else {
                continue;
            };
            let path = listing::join(&folder, &name);
            if let Some(first) = files.insert(host.into(), path.clone()) {
                return Err(listing::defined_twice(host, &first, &path));
            }
        }
        Ok(Self { base, files })
    }

    pub(crate) fn hosts(&self) -> Vec<Arc<str>> {
        self.files.keys().cloned().collect()
    }

    /// As `facter` prints them, or inside the `name` and `values` that `puppet facts` puts around
    /// them.
    pub(crate) fn read(&self, host: &str) -> Result<Map, Diagnostic> {
        let path = self
            .files
            .get(host)
            .ok_or_else(|| Diagnostic::error(format!("`{host}` has no facts file")))?;
        let dialect = if path.ends_with(".json") {
            Dialect::Json
        } else {
            Dialect::Psych
        };
        let file = yaml::parse(&SourceFile::read(&self.base, path)?, dialect)?;
        let wrapped = file
            .get("values")
            .filter(|values| file.get("name").is_some() && values.as_scalar().is_none());
        let facts = wrapped.unwrap_or(&file);
        facts.entries()?;
        Ok(facts
            .to_value(dialect)?
            .as_map()
            .cloned()
            .unwrap_or_default())
    }
}

pub(crate) fn environment(facts: &Map) -> Arc<str> {
    let stated = ["environment", "agent_specified_environment"]
        .iter()
        .find_map(|name| facts.get(name)?.as_str());
    stated.unwrap_or(DEFAULT_ENVIRONMENT).into()
}

/// Such as `debian/12`.
pub(crate) fn os(facts: &Map) -> Option<Arc<str>> {
    let name = facts.get_path(&["os", "name"])?.as_str()?.to_lowercase();
    let id = OS_IDS
        .iter()
        .find(|(facter, _)| *facter == name)
        .map_or(name.as_str(), |(_, id)| id);
    Some(
        match facts
            .get_path(&["os", "release", "major"])
            .filter(|_| id != "arch")
        {
            Some(version) => format!("{id}/{version}").into(),
            None => id.into(),
        },
    )
}

/// The top scope: each fact by its own name, and `facts`, `trusted` and `environment`.
pub(crate) fn scope(host: &str, facts: &Map) -> Map {
    let named = || {
        ["clientcert", "fqdn"]
            .iter()
            .find_map(|name| facts.get(name)?.as_str())
    };
    let certname = if host == Identity::AD_HOC_NAME {
        named().unwrap_or(host)
    } else {
        host
    };
    let (hostname, domain) = certname
        .split_once('.')
        .map_or((certname, None), |(short, domain)| (short, Some(domain)));
    let mut trusted = Map::from_iter([
        ("authenticated", "remote".into()),
        ("certname", certname.into()),
        ("extensions", Map::default().into()),
        ("hostname", hostname.into()),
        ("domain", domain.into()),
    ]);
    if let Some(Value::Map(stated)) = facts.get("trusted") {
        trusted = trusted.overlaid(stated);
    }
    let environment = Value::from(environment(facts));
    let server_facts = Map::from_iter([("environment", environment.clone())]);
    let unless_stated = [
        ("clientcert", certname.into()),
        ("server_facts", server_facts.into()),
    ];
    let reserved = [
        ("facts", facts.clone().into()),
        ("trusted", trusted.into()),
        ("environment", environment),
    ];
    let own = |(name, value): (&str, Value)| (Arc::from(name), value);
    let facts = facts
        .iter()
        .map(|(name, value)| (name.clone(), value.clone()));
    unless_stated
        .map(own)
        .into_iter()
        .chain(facts)
        .chain(reserved.map(own))
        .collect()
}
