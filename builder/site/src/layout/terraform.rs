//! A plain hierarchy of YAML files, as Terraform reads one with `yamldecode` and `merge`:
//!
//! ```text
//! common.yaml, ENV.yaml, common/roles/ROLE.yaml, ENV/roles/ROLE.yaml, ENV/hosts/HOST.yaml
//! ```

use super::LayoutSpec;
use super::native;
use super::recognise::{Sign, Strength};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::listing::{self, YAML};
use super::{Inventory, InventoryHost, RECENT_HOSTS, Roles, ad_hoc};
use crate::options::SiteOptions;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use imprint_data::engine::{Action, Setting, Trace};
use imprint_data::memo::Memo;
use imprint_data::value::Map;
use imprint_data::yaml::{self, Dialect};

const ROLE_KEY: &str = "server_role";
const COMMON: &str = "common";
const MAX_ROLE_PARTS: usize = 32;

pub(super) const SPEC: LayoutSpec = LayoutSpec {
    description: "a Terraform-style hierarchy",
    marked_by: "ENVIRONMENT/hosts/",
    signs: &[Sign {
        strength: Strength::Likely,
        find: |top| {
            let hosts = top.in_any_folder("hosts");
            Ok(hosts.filter(|path| top.root.join(path).is_dir() && !path.starts_with("nodes/")))
        },
    }],
    needs_fleet_name: false,
    open: |input| native::with_inventory(input, Terraform::open(input.root, input.options)?),
};

pub(super) struct Terraform {
    root: Arc<Path>,
    names: Vec<Arc<str>>,
    /// For each host, its file in each environment that has one.
    hosts: BTreeMap<Arc<str>, BTreeMap<Arc<str>, String>>,
    ad_hoc_facts: Option<Map>,
    shared: Memo<String, Result<Option<Arc<File>>, Diagnostic>>,
    recent: Memo<String, Result<Arc<[Placement]>, Diagnostic>>,
}

struct File {
    node: yaml::YamlNode,
    values: Map,
    warnings: Vec<Diagnostic>,
}

/// A host in one environment.
struct Placement {
    /// Only a host given by `--fact` may have none.
    environment: Option<Arc<str>>,
    roles: Roles,
    /// From general to specific.
    files: Vec<Arc<File>>,
}

impl File {
    fn parse(source: &Arc<SourceFile>) -> Result<Arc<Self>, Diagnostic> {
        let (node, warnings) = yaml::parse_with_warnings(source, Dialect::Terraform)?;
        node.entries()?;
        let values = node
            .to_value(Dialect::Terraform)?
            .as_map()
            .cloned()
            .unwrap_or_default();
        Ok(Arc::new(Self {
            node,
            values,
            warnings,
        }))
    }
}

impl Terraform {
    pub(super) fn open(root: &Arc<Path>, options: &SiteOptions) -> Result<Self, Diagnostic> {
        let mut hosts: BTreeMap<Arc<str>, BTreeMap<Arc<str>, String>> = BTreeMap::new();
        for environment in listing::folders(root, "")? {
            let folder = format!("{environment}/hosts");
            let environment = Arc::<str>::from(environment);
            for name in listing::files(root, &folder, 1)? {
                let Some(host) = listing::stem(&name, &YAML) else {
                    continue;
                };
                let path = listing::join(&folder, &name);
                if let Some(first) = hosts
                    .entry(host.into())
                    .or_default()
                    .insert(environment.clone(), path.clone())
                {
                    return Err(listing::defined_twice(host, &first, &path));
                }
            }
        }
        let names = hosts.keys().cloned().collect();
        let ad_hoc_facts = options.ad_hoc_facts.clone();
        Ok(Self {
            root: root.clone(),
            names,
            hosts,
            ad_hoc_facts,
            shared: Memo::default(),
            recent: Memo::bounded(RECENT_HOSTS),
        })
    }

    fn placements(&self, host: &str) -> Result<Arc<[Placement]>, Diagnostic> {
        self.recent
            .get_or_make(host, || match (self.hosts.get(host), &self.ad_hoc_facts) {
                (Some(files), _) => files
                    .iter()
                    .map(|(environment, path)| self.place_host(environment, path))
                    .collect(),
                (None, Some(facts)) => Ok([self.place_ad_hoc(facts)?].into()),
                (None, None) => Err(Diagnostic::error(format!("there is no host `{host}`"))),
            })
    }

    fn place_host(&self, environment: &Arc<str>, path: &str) -> Result<Placement, Diagnostic> {
        let own = File::parse(&SourceFile::read(&self.root, path)?)?;
        if own.node.get(ROLE_KEY).is_none() {
            let problem = Diagnostic::error(format!("a host needs a `{ROLE_KEY}`")).in_file(path);
            return Err(problem.help(format!("add a line such as `{ROLE_KEY}: debian::web`")));
        }
        self.place(Some(environment.clone()), own)
    }

    fn place_ad_hoc(&self, facts: &Map) -> Result<Placement, Diagnostic> {
        let environment = facts
            .get("environment")
            .map(ToString::to_string)
            .filter(|name| !name.is_empty());
        let others = facts.iter().filter(|(name, _)| &***name != "environment");
        let own = ad_hoc::file(
            others
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
        );
        self.place(environment.map(Arc::from), File::parse(&own)?)
    }

    /// Finds the more general files that lie under a host's `own`.
    fn place(
        &self,
        environment: Option<Arc<str>>,
        own: Arc<File>,
    ) -> Result<Placement, Diagnostic> {
        let roles = own
            .node
            .get(ROLE_KEY)
            .map(role_and_parents)
            .transpose()?
            .unwrap_or_default();
        let folders = [COMMON].into_iter().chain(environment.as_deref());
        let of_roles = folders.clone().flat_map(|folder| {
            roles
                .iter()
                .map(move |(role, _)| format!("{folder}/roles/{role}"))
        });
        let mut files = Vec::new();
        for stem in folders.map(str::to_owned).chain(of_roles) {
            let read = || {
                listing::read_yaml_if_present(&self.root, &stem)?
                    .as_ref()
                    .map(File::parse)
                    .transpose()
            };
            files.extend(self.shared.get_or_make(&stem, read)?);
        }
        files.push(own);
        Ok(Placement {
            environment,
            roles,
            files,
        })
    }

    /// None if only a native layer puts the host in that environment.
    fn files(&self, host: &str, environment: Option<&str>) -> Result<Vec<Arc<File>>, Diagnostic> {
        let placements = self.placements(host)?;
        let placement = placements
            .iter()
            .find(|it| it.environment.as_deref() == environment);
        Ok(placement
            .map(|placement| placement.files.clone())
            .unwrap_or_default())
    }
}

/// `a::b` gives `a` and `a::b`.
fn role_and_parents(node: &yaml::YamlNode) -> Result<Roles, Diagnostic> {
    let role = node.text()?;
    if role.matches("::").count() >= MAX_ROLE_PARTS {
        return Err(
            Diagnostic::error(format!("a role has at most {MAX_ROLE_PARTS} parts")).at(&node.span),
        );
    }
    let ends = role
        .match_indices("::")
        .map(|(end, _)| end)
        .chain([role.len()]);
    Ok(ends
        .map(|end| (role[..end].into(), Some(node.span.clone())))
        .collect())
}

impl Inventory for Terraform {
    fn hosts(&self) -> &[Arc<str>] {
        &self.names
    }

    fn identify(&self, host: &str) -> Result<InventoryHost, Diagnostics> {
        let placements = self.placements(host)?;
        let mut each = placements
            .iter()
            .map(|it| (it.environment.clone(), it.roles.clone()));
        let (environment, roles) = each.next().unwrap_or_default();
        let files = placements.iter().flat_map(|placement| &placement.files);
        Ok(InventoryHost {
            environment,
            roles,
            elsewhere: each
                .filter_map(|(name, roles)| Some((name?, roles)))
                .collect(),
            warnings: files
                .flat_map(|file| file.warnings.iter().cloned())
                .collect(),
            ..InventoryHost::default()
        })
    }

    fn parameters(&self, host: &str, environment: Option<&str>) -> Result<Map, Diagnostics> {
        let files = self.files(host, environment)?;
        Ok(files
            .iter()
            .flat_map(|file| file.values.iter())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect())
    }

    fn trace(
        &self,
        host: &str,
        environment: Option<&str>,
        path: &[String],
    ) -> Result<Trace, Diagnostics> {
        let mut settings: Vec<Setting> = Vec::new();
        for file in self.files(host, environment)? {
            if let Some((span, _)) = file.node.locate(path) {
                settings.iter_mut().for_each(|earlier| earlier.used = false);
                settings.push(Setting {
                    layer: span.path().into(),
                    span,
                    action: Action::Set,
                    used: true,
                });
            }
        }
        Ok(Trace {
            settings,
            references: Vec::new(),
        })
    }
}
