//! A FLACM tree. A host's layers are, from general to specific:
//!
//! ```text
//! OS/NAME/VERSION/, DOMAIN/NAME/, ROLES/NAME/, HOSTS/NAME/
//! ```

use super::LayoutSpec;
use super::recognise::{Sign, Strength};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::LayoutInput;
use super::listing::{self, YAML};
use super::names::HostNames;
use super::{Folders, LayerLocation, Layout};
use crate::checkout::Checkout;
use crate::classify::check_name;
use crate::classify::{Classified, HostScope, Identity, RoleAssigner, RoleLayers, short_name};
use crate::declare::HostAttributes;
use crate::layer::{Folder, Layer, LayerKind};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, SourceFile, Span};
use imprint_data::memo::Memo;
use imprint_data::value::{Map, Value};
use imprint_data::yaml::{self, Dialect, YamlNode};

const FACTS_FOLDER: &str = "facts";
/// The folders within a layer.
const CONTENTS: [&str; 2] = ["root", "scripts"];

const TOP_FOLDERS: [&str; 4] = ["OS", "DOMAIN", "ROLES", "HOSTS"];

pub(super) const SPEC: LayoutSpec = LayoutSpec {
    description: "a FLACM tree",
    marked_by: "OS/, DOMAIN/, ROLES/ or HOSTS/",
    signs: &[
        Sign {
            strength: Strength::Certain,
            find: |top| Ok(top.folder(&TOP_FOLDERS)),
        },
        Sign {
            strength: Strength::Weak,
            find: |top| Ok(top.yaml("roles")),
        },
    ],
    needs_fleet_name: false,
    open: |input| Ok(Box::new(Flacm::open(input)?)),
};

pub(super) struct Flacm {
    root: Arc<Path>,
    checkout: Arc<Checkout>,
    folders: Folders,
    names: HostNames,
    hosts: HashMap<Arc<str>, Host>,
    /// The roles that `roles.yml` lists.
    roles: Vec<Arc<str>>,
    shared: Memo<String, Arc<Layer>>,
    problems: Diagnostics,
}

#[derive(Default)]
struct Host {
    facts_file: String,
    roles: Vec<(Arc<str>, Span)>,
    folder: Option<LayerLocation>,
    problems: Diagnostics,
}

impl Flacm {
    pub(super) fn open(input: &LayoutInput<'_>) -> Result<Self, Diagnostic> {
        let root = input.root;
        // What is missing from these is only warned of, so one that cannot be listed must stop here.
        for folder in TOP_FOLDERS {
            listing::folders(root, folder)?;
        }
        let hosts = read_hosts(root)?;
        let mut site = Self {
            root: root.clone(),
            checkout: input.checkout.clone(),
            folders: Folders::new(root),
            names: HostNames::new(hosts.keys().map(|name| &**name)),
            hosts,
            roles: Vec::new(),
            shared: Memo::default(),
            problems: Diagnostics::new(),
        };
        if let Some(source) = listing::read_yaml_if_present(root, "roles")? {
            site.assign_roles(&yaml::parse(&source, Dialect::Native)?)?;
        }
        for place in site.places_in("HOSTS") {
            site.with_host(
                place.name(),
                |problem| problem.in_file(&place.path),
                |host| {
                    let twin = host.folder.replace(place.clone());
                    host.problems.extend(
                        twin.map(|twin| {
                            listing::defined_twice(place.name(), &twin.path, &place.path)
                        }),
                    );
                },
            );
        }
        Ok(site)
    }

    fn assign_roles(&mut self, file: &YamlNode) -> Result<(), Diagnostic> {
        let folders = self.places_in("ROLES");
        for entry in file.entries()? {
            let role = &entry.name;
            check_name("role", &role.replace("::", "-"))
                .map_err(|problem| problem.at(&entry.key.span))?;
            if self.place(&format!("ROLES/{role}")).is_none() {
                let warning = Diagnostic::warning(format!("there is no folder ROLES/{role}"))
                    .at(&entry.key.span);
                self.problems
                    .push(warning.suggest(role, folders.iter().map(LayerLocation::name)));
            }
            self.roles.push(role.clone());
            for item in entry.value.items() {
                let given = |host: &mut Host| host.roles.push((role.clone(), item.span.clone()));
                self.with_host(item.text()?, |problem| problem.at(&item.span), given);
            }
        }
        Ok(())
    }

    /// Changes the host that `name` means. If it could mean several, each of them gets the error.
    fn with_host(
        &mut self,
        name: &str,
        place: impl Fn(Diagnostic) -> Diagnostic,
        change: impl Fn(&mut Host),
    ) {
        let meant = self.names.matching(name);
        if meant.is_empty() {
            let warning = Diagnostic::warning(format!(
                "`{name}` has no facts file, so nothing is built for it"
            ));
            self.problems.push(place(
                warning.help(format!("write its `os` in {FACTS_FOLDER}/FULL-NAME.yml")),
            ));
        }
        for host in meant {
            match (self.hosts.get_mut(host), self.names.ambiguity(name)) {
                (Some(host), Some(problem)) => host.problems.push(place(problem)),
                (Some(host), None) => change(host),
                (None, _) => {}
            }
        }
    }

    /// The first part of `path` is spelled exactly, so that `ROLES/` is not taken for `roles.yml`.
    fn place(&self, path: &str) -> Option<LayerLocation> {
        let mut parts = path.split('/');
        let top = LayerLocation::folder(parts.next()?);
        let place = parts.try_fold(top, |above, name| {
            self.folders
                .list(&above.path)
                .get(&name.to_lowercase())
                .cloned()
        });
        place.filter(|place| place.is_folder || place.problem.is_some())
    }

    fn places_in(&self, folder: &str) -> Vec<LayerLocation> {
        let listing = self
            .place(folder)
            .map(|place| self.folders.list(&place.path))
            .unwrap_or_default();
        let is_layer = |place: &&LayerLocation| {
            (place.is_folder || place.problem.is_some()) && !CONTENTS.contains(&place.name())
        };
        listing.values().filter(is_layer).cloned().collect()
    }

    /// As `roles.yml` spells it, since that is the name that hosts hold.
    fn role_name(&self, folder: &LayerLocation) -> Arc<str> {
        let listed = self
            .roles
            .iter()
            .find(|name| name.to_lowercase() == folder.name().to_lowercase());
        listed.cloned().unwrap_or_else(|| folder.name().into())
    }

    fn shared_layer(&self, place: &LayerLocation, kind: LayerKind) -> Arc<Layer> {
        self.shared
            .get_or_make(&place.path, || self.read_layer(place, kind))
    }

    /// An `init.yml` in the folder can declare what a native layer's can.
    fn read_layer(&self, place: &LayerLocation, kind: LayerKind) -> Arc<Layer> {
        let source = match &place.problem {
            Some(problem) => Err(problem.clone()),
            None => listing::read_yaml_if_present(&self.root, &format!("{}/init", place.path)),
        };
        let folder = Folder {
            site: self.root.clone(),
            checkout: self.checkout.clone(),
            path: place.path.clone(),
            endings_required: true,
        };
        Arc::new(Layer::read(
            &place.path,
            kind,
            source,
            place.is_folder.then_some(folder),
        ))
    }

    /// `OS/NAME` is a layer of its own only if it has contents beside its versions.
    fn has_contents(&self, place: &LayerLocation) -> bool {
        let listing = self.folders.list(&place.path);
        CONTENTS
            .iter()
            .chain(&["init"])
            .any(|name| listing.contains_key(*name))
    }

    fn general_layers(&self, host: &Identity) -> Vec<Arc<Layer>> {
        let os = host.os.as_deref().unwrap_or_default();
        let systems = os
            .match_indices('/')
            .map(|(end, _)| &os[..end])
            .chain(host.os.as_deref());
        let systems = systems
            .filter_map(|name| self.place(&format!("OS/{name}")))
            .filter(|it| self.has_contents(it));
        let domain = host.domain.as_deref().and_then(|domain| {
            [domain, short_name(domain)]
                .iter()
                .find_map(|name| self.place(&format!("DOMAIN/{name}")))
        });
        let systems = systems.map(|place| self.shared_layer(&place, LayerKind::Os));
        systems
            .chain(domain.map(|place| self.shared_layer(&place, LayerKind::Other)))
            .collect()
    }

    /// Keys other than `os`, `domain` and `facts` are facts too.
    fn identify(
        &self,
        name: &Arc<str>,
        host: &Host,
        problems: &mut Diagnostics,
    ) -> Result<Identity, Diagnostic> {
        let file = yaml::parse(
            &SourceFile::read(&self.root, &host.facts_file)?,
            Dialect::Native,
        )?;
        let mut identity = Identity::named(name);
        let mut facts = Vec::new();
        for entry in file
            .entries()?
            .iter()
            .filter(|entry| !entry.value.is_null())
        {
            match (&*entry.name, entry.value.to_value(Dialect::Native)?) {
                ("os", _) => identity.os = Some(entry.value.text()?.trim_matches('/').into()),
                ("domain", _) => identity.domain = Some(entry.value.text()?.clone()),
                ("facts", Value::Map(more)) => {
                    facts.extend(more.iter().map(|(name, it)| (name.clone(), it.clone())))
                }
                (_, value) => facts.push((entry.name.clone(), value)),
            }
        }
        identity.facts = Map::from_iter(facts);
        match &identity.os {
            _ if self.folders.list("OS").is_empty() => {}
            None => {
                let problem = Diagnostic::error("the host has no `os`").in_file(&host.facts_file);
                return Err(problem.help("add a line such as `os: CentOS/4.2`"));
            }
            Some(os) if self.place(&format!("OS/{os}")).is_none() => {
                let warning = Diagnostic::warning(format!("there is no folder OS/{os}"));
                problems.push(warning.at(file.get("os").map(|node| &node.span)));
            }
            Some(_) => {}
        }
        Ok(identity)
    }

    fn scope<'a>(
        &self,
        host: &Identity,
        roles: impl Iterator<Item = (&'a str, Option<&'a Span>)>,
        own: Option<Arc<Layer>>,
    ) -> HostScope {
        let mut layers = self.general_layers(host);
        let built_in_facts = [
            ("os", host.os.as_deref()),
            ("domain", host.domain.as_deref()),
            ("environment", None),
        ];
        let attributes = HostAttributes {
            name: &host.name,
            short: host.short(),
            facts: &host.facts,
            built_in_facts,
        };
        let mut assigner = RoleAssigner::new(&attributes, self, &[]);
        layers.iter().for_each(|layer| assigner.apply(layer, 0));
        roles.for_each(|(role, span)| assigner.give(role, span, 1));
        own.iter().for_each(|layer| assigner.apply(layer, 2));
        let mut scope = assigner.finish(1);
        layers.extend(
            scope
                .roles
                .iter()
                .flat_map(|role| self.layers(&role.name))
                .chain(own),
        );
        scope.roles_uncertain |= layers.iter().any(|layer| layer.roles_uncertain);
        HostScope { layers, ..scope }
    }
}

fn read_hosts(root: &Path) -> Result<HashMap<Arc<str>, Host>, Diagnostic> {
    let mut hosts: HashMap<Arc<str>, Host> = HashMap::default();
    for file in listing::files(root, FACTS_FOLDER, 1)? {
        let Some(name) = listing::stem(&file, &YAML) else {
            continue;
        };
        let facts_file = listing::join(FACTS_FOLDER, &file);
        check_name("host", name).map_err(|problem| problem.in_file(&facts_file))?;
        let host = Host {
            facts_file: facts_file.clone(),
            ..Host::default()
        };
        if let Some(twin) = hosts.insert(name.to_lowercase().into(), host) {
            return Err(listing::defined_twice(name, &twin.facts_file, &facts_file));
        }
    }
    if hosts.is_empty() {
        let help = format!(
            "for each, write a line such as `os: CentOS/4.2` in {FACTS_FOLDER}/FULL-NAME.yml"
        );
        return Err(Diagnostic::error("the FLACM tree has no hosts").help(help));
    }
    Ok(hosts)
}

impl RoleLayers for Flacm {
    fn layers(&self, role: &str) -> Vec<Arc<Layer>> {
        let place = self
            .place(&format!("ROLES/{role}"))
            .filter(|_| !role.contains('/'));
        Vec::from_iter(
            place.map(|place| self.shared_layer(&place, LayerKind::Role(self.role_name(&place)))),
        )
    }

    fn unknown(&self, role: &str) -> Option<Diagnostic> {
        let known = self.roles.iter().any(|name| &**name == role) || !self.layers(role).is_empty();
        (!known).then(|| Diagnostic::unknown_role(role, self.roles()))
    }

    fn parent<'a>(&self, _: &'a str) -> Option<&'a str> {
        None
    }
}

impl Layout for Flacm {
    fn hosts(&self) -> &[Arc<str>] {
        &self.names.all
    }

    fn classify(&self, name: &Arc<str>) -> Classified {
        let unknown = Host::default();
        let host = self.hosts.get(name).unwrap_or(&unknown);
        let mut problems = host.problems.clone();
        let identity = self.identify(name, host, &mut problems);
        let identity = problems
            .ok_or_report(identity)
            .unwrap_or_else(|| Identity::named(name));
        let own = host
            .folder
            .as_ref()
            .map(|place| self.read_layer(place, LayerKind::Host));
        let scope = self.scope(
            &identity,
            host.roles.iter().map(|(role, span)| (&**role, Some(span))),
            own,
        );
        Classified {
            identity,
            scopes: vec![scope],
            problems,
        }
    }

    fn roles(&self) -> Vec<Arc<str>> {
        let folders = self.places_in("ROLES");
        let names = self
            .roles
            .iter()
            .cloned()
            .chain(folders.iter().map(|place| self.role_name(place)));
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn shared_layers(&self) -> Vec<Arc<Layer>> {
        let names = self.places_in("OS");
        let versions = names.iter().flat_map(|name| self.places_in(&name.path));
        let systems = names
            .iter()
            .cloned()
            .chain(versions)
            .filter(|place| self.has_contents(place));
        let mut layers: Vec<_> = systems
            .map(|place| self.shared_layer(&place, LayerKind::Os))
            .collect();
        layers.extend(
            self.places_in("DOMAIN")
                .iter()
                .map(|place| self.shared_layer(place, LayerKind::Other)),
        );
        layers.extend(self.roles().iter().flat_map(|role| self.layers(role)));
        layers
    }

    fn check(&self) -> Diagnostics {
        self.problems.clone()
    }

    fn possible_scopes(&self, host: &Classified, _: Option<&Arc<str>>) -> Vec<HostScope> {
        self.roles()
            .iter()
            .map(|role| self.scope(&host.identity, [(&**role, None)].into_iter(), None))
            .collect()
    }
}
