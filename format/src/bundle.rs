//! A host's bundle: what it is to hold and do, and how to get its packs.

use crate::action::{Check, Group, Package, Service, Step, User, Validator, Wait};
use crate::compress::{Framing, decompress};
use crate::encoding::{base64_bytes, is_default, to_json};
use crate::maintenance::{Maintenance, Urgent};
use crate::seal::{HostKey, Kind, Sealed};
use crate::{BundleId, Digest, FormatError, HostPath, Link, Object, PackId, bundle_versions};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const MAX_BUNDLE_BYTES: u64 = 32 << 20;
/// The name of the scope that has what belongs to no environment.
pub const GENERAL_SCOPE: &str = "";

/// The part that the bundle id covers. Nothing in it depends on compression or on history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bundle {
    pub fleet: String,
    pub host: String,
    /// `NAME` or `NAME/VERSION`, as the site spells it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub os: Option<String>,
    pub settings: Settings,
    pub scopes: Vec<Scope>,
}

/// The site's wishes for the fetcher itself. Durations are in seconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub poll_every: u64,
    pub poll_splay: u64,
    /// How often to run every script again, changed or not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun_every: Option<u64>,
    pub script_timeout: u64,
    /// Where to report, unless the token says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkin: Option<crate::checkin::Address>,
    /// Reports are to carry the output of a failed script.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checkin_output: bool,
    /// The pieces of the `fetch` binary to run, by platform such as `x86_64-linux`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fetchers: BTreeMap<String, Vec<PackId>>,
    /// When to switch and reboot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: Option<Maintenance>,
}

/// All that one environment asks of a host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// The name of an environment, or [`GENERAL_SCOPE`].
    pub environment: String,
    /// A role comes after those that it includes.
    pub roles: Vec<String>,
    /// The former names of some of its roles, whose history they carry on.
    #[serde(skip_serializing_if = "is_default")]
    pub renamed: BTreeMap<String, Vec<String>>,
    /// From general to specific.
    pub layers: Vec<Layer>,
    /// The packs that list its entries and scripts.
    pub packs: Vec<PackId>,
    /// The packs that hold pieces of its big files.
    #[serde(skip_serializing_if = "is_default")]
    pub pieces: Vec<PackId>,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<Group>,
    #[serde(skip_serializing_if = "is_default")]
    pub users: Vec<User>,
    #[serde(skip_serializing_if = "is_default")]
    pub packages: Vec<Package>,
    /// The pieces of its [`Catalogue`](crate::catalogue::Catalogue) as JSON. `pieces` lists them too.
    #[serde(skip_serializing_if = "is_default")]
    pub catalogue: Vec<PackId>,
    #[serde(skip_serializing_if = "is_default")]
    pub services: Vec<Service>,
    #[serde(skip_serializing_if = "is_default")]
    pub validators: Vec<Validator>,
    /// In the order to run them.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
    /// Trees and files to remove, managed or not. Only a host that is to be wiped has any.
    #[serde(skip_serializing_if = "is_default")]
    pub wipe: Vec<HostPath>,
    /// Prefixes such as `/etc/cron.d/alpha-`. An unmanaged file that starts so is saved and removed.
    #[serde(skip_serializing_if = "is_default")]
    pub sweep: Vec<HostPath>,
    /// Secret values that the scope uses, to be blanked wherever output is shown or logged.
    #[serde(skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
    /// Stands for all of the above in check-ins. It leaves out `waits`, since hosts may wait for
    /// each other.
    #[serde(skip_serializing_if = "is_default")]
    pub content: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub waits: BTreeMap<String, Wait>,
}

impl Scope {
    /// Sets `content`. Call it before `waits` is filled in.
    pub fn name_content(&mut self, key: &HostKey) {
        self.content = Some(key.content_digest(to_json(self).as_bytes()));
    }

    /// Stands for all that the scope asks of the host, whether or not the builder named it.
    pub fn content_digest(&self) -> Digest {
        let without_waits = || Self {
            waits: BTreeMap::new(),
            ..self.clone()
        };
        self.content
            .unwrap_or_else(|| Digest::of(to_json(&without_waits()).as_bytes()))
    }

    /// Whether `role` used to be called `former`.
    pub fn has_renamed(&self, former: &str, role: &str) -> bool {
        self.renamed
            .get(role)
            .is_some_and(|names| names.iter().any(|name| name == former))
    }

    /// The layers that belong to `role`, from general to specific.
    pub fn layers_of_role<'a>(&'a self, role: &'a str) -> impl DoubleEndedIterator<Item = &'a str> {
        let layers = self
            .layers
            .iter()
            .filter(move |layer| layer.role.as_deref() == Some(role));
        layers.map(|layer| &*layer.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// Such as `common` or `environments/prod/roles/web`.
    pub name: Arc<str>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Option<Arc<str>>,
    /// The `uses` values, by the name of the environment variable that carries each.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uses: BTreeMap<String, String>,
}

/// How to get one pack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    #[serde(flatten)]
    pub whole: Sealed,
    /// Packs with the same slot in two releases are versions of each other.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slot: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub patch: Option<Patch>,
}

/// A cheaper way for a host that has the pack `from`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    pub from: PackId,
    pub body: PatchBody,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PatchBody {
    Inline(#[serde(with = "base64_bytes")] Vec<u8>),
    Object(Sealed),
}

pub type Deliveries = BTreeMap<PackId, Delivery>;

/// A bundle as a host gets it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenBundle {
    pub id: BundleId,
    pub bundle: Bundle,
    /// Has every pack that `bundle` names.
    pub deliveries: Deliveries,
    /// Only a bundle whose switches wait for a window has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub urgent: Option<Urgent>,
}

/// A bundle in the exact bytes that its id covers.
pub struct EncodedBundle {
    pub id: BundleId,
    content: String,
    /// A piece of the fetcher that it offers to readers of format 1, if it is in format 2.
    upgrade: Option<PackId>,
    switch_in_window: bool,
    urgent: Option<Urgent>,
}

impl Bundle {
    pub fn encode(&self, key: &HostKey) -> EncodedBundle {
        let (content, upgrade) = bundle_versions::encode(self);
        EncodedBundle {
            id: key.bundle_id(content.as_bytes()),
            content,
            upgrade,
            switch_in_window: self.switches_in_window(),
            urgent: None,
        }
    }

    /// Whether a window holds back the host's switches.
    pub fn switches_in_window(&self) -> bool {
        let maintenance = self.settings.maintenance.as_ref();
        maintenance.is_some_and(|it| it.switch_in_window)
    }

    pub fn packs(&self) -> impl Iterator<Item = &PackId> {
        let of_scopes = self
            .scopes
            .iter()
            .flat_map(|scope| scope.packs.iter().chain(&scope.pieces));
        let pools = self.settings.maintenance.iter().flat_map(|it| &it.pools);
        of_scopes
            .chain(self.settings.fetchers.values().flatten())
            .chain(pools.flat_map(|pool| &pool.hosts))
    }
}

impl EncodedBundle {
    /// Has the host's last urgent release sealed with the bundle, if that has a use for it. The id
    /// stays the same.
    pub fn marked(self, urgent: Option<Urgent>) -> Self {
        Self {
            urgent: urgent.filter(|_| self.switch_in_window),
            ..self
        }
    }

    pub fn seal(
        &self,
        fleet: &str,
        key: &HostKey,
        deliveries: &Deliveries,
        framing: Framing,
    ) -> Result<Object, FormatError> {
        let deliveries = bundle_versions::encode_deliveries(deliveries, self.upgrade, self.urgent);
        let lines = format!("{}\n{deliveries}\n", self.content);
        if lines.len() as u64 > MAX_BUNDLE_BYTES {
            return Err(FormatError::TooLarge {
                what: "bundle",
                limit: MAX_BUNDLE_BYTES,
            });
        }
        Ok(key
            .bundle_key()
            .seal(Kind::Bundle, fleet, framing.frame(lines.as_bytes())))
    }
}

impl OpenBundle {
    #[inline]
    pub fn open(
        object: Object,
        fleet: &str,
        host: &str,
        key: &HostKey,
    ) -> Result<Self, FormatError> {
        let malformed = |why: String| FormatError::malformed("bundle", why);
        let lines = decompress(
            "bundle",
            &key.bundle_key().open(Kind::Bundle, fleet, object)?,
            MAX_BUNDLE_BYTES,
        )?;
        let end = lines
            .iter()
            .position(|&byte| byte == b'\n')
            .ok_or_else(|| malformed("it is cut short".into()))?;
        let (content, second_line) = lines.split_at(end);
        let (bundle, deliveries) = bundle_versions::decode(content, second_line)?;
        let urgent = match bundle.switches_in_window() {
            true => bundle_versions::decode_urgent(second_line)?,
            false => None,
        };
        if bundle.fleet != fleet || bundle.host != host {
            let found = format!("{} of {}", bundle.host, bundle.fleet);
            return Err(FormatError::OtherHost {
                expected: format!("{host} of {fleet}"),
                found,
            });
        }
        if let Some(pack) = bundle.packs().find(|pack| !deliveries.contains_key(pack)) {
            return Err(malformed(format!(
                "it does not say where pack {} is",
                pack.short()
            )));
        }
        Ok(Self {
            id: key.bundle_id(content),
            bundle,
            deliveries,
            urgent,
        })
    }

    /// Every object that the bundle links to.
    pub fn links(&self) -> impl Iterator<Item = Link> {
        self.deliveries.values().flat_map(Delivery::links)
    }
}

impl Delivery {
    pub fn links(&self) -> impl Iterator<Item = Link> + use<> {
        let patch = match &self.patch {
            Some(Patch {
                body: PatchBody::Object(sealed),
                ..
            }) => Some(sealed.link),
            _ => None,
        };
        std::iter::once(self.whole.link).chain(patch)
    }
}
