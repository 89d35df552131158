//! What the templates of one scope can see.

use crate::render::sources;
use imprint_data::value::{Map, Value};
use imprint_data::yaml::Dialect;
use imprint_site::classify::{Classified, HostScope};
use imprint_site::layer::{LayerKind, SiteFile};
use imprint_site::resolve::Values;
use std::sync::{Arc, LazyLock};

pub(crate) struct Context {
    pub host: Arc<Classified>,
    /// The position of the scope among the host's.
    position: usize,
    pub values: Values,
    /// The built-in `host`, over whatever the site itself keeps under that name.
    described: Value,
    /// A map with the keys whose values are particular to this host.
    pub(super) host_specific: Value,
}

impl Context {
    pub(crate) fn new(host: &Arc<Classified>, position: usize, values: Values) -> Arc<Self> {
        static ALWAYS_HOST_SPECIFIC: LazyLock<Map> = LazyLock::new(|| {
            let of_host = Map::from_iter(["name", "short", "facts"].map(|key| (key, Value::Null)));
            Map::from_iter([("host", of_host.into())])
        });
        let described = match (values.parameters.get("host"), values.built_in.get("host")) {
            (Some(Value::Map(stated)), Some(Value::Map(built_in))) => {
                stated.overlaid(built_in).into()
            }
            (_, built_in) => built_in.cloned().unwrap_or_default(),
        };
        let own_layers = host.scopes[position]
            .layers
            .iter()
            .filter(|layer| layer.kind == LayerKind::Host);
        let stated = own_layers.filter_map(|layer| {
            layer
                .declared
                .parameters
                .as_ref()?
                .0
                .to_value(Dialect::Native)
                .ok()
        });
        let host_specific =
            stated.fold(
                ALWAYS_HOST_SPECIFIC.clone(),
                |host_specific, stated| match stated.as_map() {
                    // The site's own keys under `host` are taken to be the host's too.
                    Some(stated) if stated.get("host").is_some() => host_specific
                        .overlaid(stated)
                        .overlaid(&Map::from_iter([("host", Value::Null)])),
                    Some(stated) => host_specific.overlaid(stated),
                    None => host_specific,
                },
            );
        Arc::new(Self {
            host: host.clone(),
            position,
            values,
            described,
            host_specific: host_specific.into(),
        })
    }

    pub(crate) fn scope(&self) -> &HostScope {
        &self.host.scopes[self.position]
    }

    pub(super) fn global<'a>(&'a self, name: &str, item: Option<&'a Value>) -> Option<&'a Value> {
        match name {
            "host" => Some(&self.described),
            "item" if item.is_some() => item,
            _ => self.values.parameters.get(name),
        }
    }

    /// The value that a template reads by the keys of `path`.
    pub(crate) fn value_at<'a>(
        &'a self,
        path: &[String],
        item: Option<&'a Value>,
    ) -> Option<&'a Value> {
        let (name, below) = path.split_first()?;
        below
            .iter()
            .try_fold(self.global(name, item)?, |value, key| value.get(key))
    }

    /// Finds an included template as a `source` is found, or else beside the template `from`.
    pub(super) fn included<'a>(
        &'a self,
        name: &str,
        from: &str,
        role: Option<&'a Arc<str>>,
    ) -> Option<&'a Arc<SiteFile>> {
        sources::find_file(self.scope(), role, &[name]).or_else(|| {
            let beside = format!("{}/{name}", from.rsplit_once('/')?.0);
            let mut layers = self.scope().layers.iter();
            layers.find_map(|layer| {
                layer
                    .contents()
                    .tree
                    .files
                    .get(beside.strip_prefix(&*layer.name)?.strip_prefix('/')?)
            })
        })
    }
}
