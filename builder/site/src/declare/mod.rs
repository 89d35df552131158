//! What a layer's YAML file can say. The doc comments on fields become the editor schema's help.

mod assign;
mod resources;
mod section;
mod variable;
mod window;

pub(crate) use assign::{HostAttributes, Rules};
pub use resources::*;
pub use section::Named;
pub(crate) use section::Section;
pub use variable::Variable;
pub(crate) use variable::Variables;
pub use window::{RebootSetting, SwitchSetting, WindowSetting};

use crate::settings::HostLimit;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::typed::{Raw, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;

/// Finds one kind of resource in a layer.
pub type SectionOf<T> = fn(&LayerFile) -> &Section<T>;

/// Defines [`LayerFile`], with a section for each kind of resource.
macro_rules! layer_file {
    ($($(#[$help:meta])* $section:ident: $body:ty,)*) => {
        /// One layer of an imprint site: common, an OS, a domain, an environment, a role or a host.
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct LayerFile {
            /// A host's operating system, such as `debian/12`. `fetch` refuses a bundle built for another.
            pub os: Option<Spanned<String>>,
            /// A host's environment.
            pub environment: Option<Spanned<String>>,
            /// A host's domain, if it is not the rest of its name.
            pub domain: Option<Spanned<String>>,
            /// What is known about a host. `assign`, `hierarchy` and `${host:facts:NAME}` read it.
            pub facts: Option<Raw>,
            /// Roles for every host that has this layer.
            pub roles: Vec<Spanned<String>>,
            /// The optional roles that a host opts in to.
            pub with: Vec<Spanned<String>>,
            /// The roles that this role includes, or the systems that this OS is like.
            pub has: Vec<Spanned<String>>,
            /// From a role to the hosts that get it: names, globs or maps of facts.
            pub assign: Rules,
            /// Roles to take back from a more general rule: a list, or a map like `assign`.
            pub exclude: Rules,
            /// What a role is for.
            pub description: Option<String>,
            /// Who looks after a role.
            pub owner: Option<String>,
            /// Assigning this role only offers it; a host opts in with `with`.
            pub optional: bool,
            /// The names that this role has had. A host that held one runs no `uninstall` or `install` for it.
            pub renamed_from: Vec<Spanned<String>>,
            /// How many of a role's hosts in one environment a wave of a rollout may change, or may reboot at once.
            pub max_unavailable: Option<Spanned<HostLimit>>,
            /// When a host may reboot, such as `Sat,Sun 02:00-05:00 Europe/Amsterdam`. The default is `any_time`.
            pub window: Option<Spanned<WindowSetting>>,
            /// With `in_window`, releases wait for the `window` too. The default is `any_time`.
            pub switch: Option<Spanned<SwitchSetting>>,
            /// With `when_needed`, a host reboots by itself. The default is `never`.
            pub reboot: Option<Spanned<RebootSetting>>,

            /// Values for templates and references. Maps merge deeply and lists append.
            pub parameters: Option<Raw>,
            /// Types and defaults for parameters, by key such as `web:port`.
            pub variables: Variables,
            /// The parameters that this layer's scripts get.
            pub uses: Vec<Spanned<String>>,
            $($(#[$help])* pub $section: Section<$body>,)*
        }

        impl LayerFile {
            /// What is wrong inside the sections. None of it bears on which roles a host has.
            pub(crate) fn take_problems(&mut self) -> Diagnostics {
                let mut all = std::mem::take(&mut self.variables.problems);
                $(all.append(std::mem::take(&mut self.$section.problems));)*
                all
            }
        }

        /// Every kind of resource. Lowering takes this apart field by field, so a new kind does not
        /// compile until it is lowered.
        pub struct ResourceKinds {
            $(pub $section: SectionOf<$body>,)*
        }

        /// Where each kind of resource is in a layer.
        pub const RESOURCE_KINDS: ResourceKinds = ResourceKinds {
            $($section: |layer| &layer.$section,)*
        };
    };
}

layer_file! {
    /// How many hosts of other roles this role needs in its environment.
    needs: Need,
    /// Where packages come from: on the host, and for `imprint lock`.
    repositories: Repository,
    packages: Package,
    groups: Group,
    users: User,
    files: File,
    dirs: Dir,
    services: Service,
    /// Each is the template `cron.NAME`, installed as `/etc/cron.d/ENVIRONMENT-NAME`.
    crontabs: Crontab,
    steps: Step,
    /// If one fails after a switch, the host goes back.
    checks: Check,
}
