//! Which files define a service, by the rules of systemd.unit(5).

const UNIT_TYPES: [&str; 10] = [
    "service",
    "socket",
    "timer",
    "path",
    "mount",
    "automount",
    "target",
    "swap",
    "slice",
    "scope",
];

/// The folders that an administrator or a package puts system units in, the strongest first.
pub const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// Restarting one of these ends sessions, drops the network, or stops containers and virtual machines.
const UNSAFE_TO_RESTART: &str = "dbus dbus-broker dbus-daemon systemd-logind systemd-user-sessions user@ \
    user-runtime-dir@ display-manager gdm gdm3 lightdm sddm getty@ serial-getty@ \
    network networking ifup@ systemd-networkd NetworkManager wicked wpa_supplicant \
    openvswitch openvswitch-switch ovs-vswitchd iscsid open-iscsi multipathd \
    docker containerd crio podman lxc lxc@ lxc-net lxcfs lxd incus systemd-nspawn@ systemd-machined \
    libvirtd libvirt-guests virtqemud virtlogd virtlockd xend xendomains pve-guests";

/// A service's name with its type, which is `.service` unless it has another.
pub fn unit_name(service: &str) -> String {
    match service.rsplit_once('.') {
        Some((_, ending)) if UNIT_TYPES.contains(&ending) => service.to_owned(),
        _ => format!("{service}.service"),
    }
}

/// Whether `service` is a template, such as `getty@`, of which only instances can run.
pub fn is_template(service: &str) -> bool {
    unit_name(service)
        .rsplit_once('.')
        .is_some_and(|(stem, _)| stem.ends_with('@'))
}

/// Whether a restart of `service` would hurt, so that only a site that asks for one gets it.
pub fn is_unsafe_to_restart(service: &str) -> bool {
    let unit = unit_name(service);
    let (stem, kind) = unit.rsplit_once('.').unwrap_or_default();
    // A restart unmounts these, which fails while they are in use and empties a tmpfs.
    if matches!(kind, "mount" | "automount" | "swap") {
        return true;
    }
    let family = stem.split_inclusive('@').next().unwrap_or(stem);
    UNSAFE_TO_RESTART
        .split_whitespace()
        .any(|name| name == family)
}

/// Whether the init system has to read its definitions again when `path` changes.
pub fn needs_daemon_reload(path: &str) -> bool {
    // Generators turn the two tables and the init scripts into units.
    matches!(path, "/etc/fstab" | "/etc/crypttab")
        || path.contains("/systemd/system")
        || path.contains("/init.d/")
}

/// Whether `path` is the unit file, template, drop-in or init script of `service`.
pub fn defines_service(path: &str, service: &str) -> bool {
    let unit = unit_name(service);
    let (stem, kind) = unit.rsplit_once('.').unwrap_or_default();
    if let Some(script) = ["/etc/init.d/", "/etc/rc.d/init.d/"]
        .iter()
        .find_map(|it| path.strip_prefix(it))
    {
        return script == stem && kind == "service";
    }
    let Some(name) = UNIT_FOLDERS
        .iter()
        .find_map(|it| path.strip_prefix(it)?.strip_prefix('/'))
    else {
        return false;
    };
    let template = stem
        .split_once('@')
        .map(|(prefix, _)| format!("{prefix}@.{kind}"));
    let is_unit_file = |name: &str| name == unit || Some(name) == template.as_deref();
    let Some((folder, file)) = name.split_once(".d/") else {
        return is_unit_file(name);
    };
    // `a-.service.d` is for every service whose name starts with `a-`, and `service.d` for all.
    let prefix = folder
        .strip_suffix(kind)
        .and_then(|rest| rest.strip_suffix('.'));
    let is_by_prefix =
        prefix.is_some_and(|prefix| prefix.ends_with('-') && stem.starts_with(prefix));
    file.ends_with(".conf")
        && !file.contains('/')
        && (is_unit_file(folder) || is_by_prefix || folder == kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_defined_by_its_file_its_template_and_its_drop_ins() {
        for (path, service, expected) in [
            ("/etc/systemd/system/app.service", "app", true),
            ("/usr/lib/systemd/system/app.service", "app.service", true),
            ("/etc/systemd/system/app.timer", "app", false),
            ("/etc/systemd/system/app.timer", "app.timer", true),
            ("/etc/systemd/system/php8.2-fpm.service", "php8.2-fpm", true),
            ("/etc/systemd/user/app.service", "app", false),
            ("/srv/image/etc/systemd/system/app.service", "app", false),
            (
                "/etc/systemd/system/multi-user.target.wants/app.service",
                "app",
                false,
            ),
            ("/etc/systemd/system/app@.service", "app@one", true),
            ("/etc/systemd/system/app@.service", "app", false),
            (
                "/etc/systemd/system/app@two.service.d/a.conf",
                "app@one",
                false,
            ),
            ("/etc/systemd/system/app@.service.d/a.conf", "app@one", true),
            ("/etc/systemd/system/app.service.d/a.conf", "app", true),
            ("/etc/systemd/system/app.service.d/README", "app", false),
            ("/etc/systemd/system/app.service.d", "app", false),
            (
                "/etc/systemd/system/shop-.service.d/a.conf",
                "shop-web-1",
                true,
            ),
            (
                "/etc/systemd/system/shop.service.d/a.conf",
                "shop-web",
                false,
            ),
            ("/etc/systemd/system/service.d/a.conf", "app", true),
            ("/etc/systemd/system/service.d/a.conf", "app.timer", false),
            ("/etc/init.d/app", "app", true),
            ("/etc/init.d/app", "app.socket", false),
        ] {
            assert_eq!(defines_service(path, service), expected, "{path} {service}");
        }
    }

    #[test]
    fn instances_and_sockets_are_as_unsafe_as_their_family() {
        for (service, expected) in [
            ("dbus", true),
            ("dbus.socket", true),
            ("user@1000", true),
            ("user", false),
            ("srv-data.mount", true),
            ("docker-gc", false),
        ] {
            assert_eq!(is_unsafe_to_restart(service), expected, "{service}");
        }
    }
}
