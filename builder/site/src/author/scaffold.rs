//! The site that `imprint init` writes.

use super::{write_new, yaml_text};
use crate::layout::recognise;

use anyhow::{Result, bail};
use std::path::Path;

const SETTINGS: &str = "\
# Where `imprint build` publishes when it is given no --to: a folder, or a URL such as s3://bucket/fleet.
# mirror: /srv/mirror
";

const FILES: [(&str, &str); 5] = [
    (
        "common/init.yml",
        "\
# What every host gets. More specific layers override it: os/, domains/, environments/, roles/, hosts/.
parameters:
  admin_mail: root@localhost
",
    ),
    ("common/root/etc/motd.j2", "{{ host.name }} is managed by imprint. Questions go to {{ admin_mail }}.\n"),
    (
        "roles/web/init.yml",
        "\
# A role. Its root/ folder mirrors the host's tree, and a name that ends in .j2 is a template.
description: Serves a page

variables:
  \"web:greeting\": {type: string, default: Hello}

# Remove the # signs to have it install and run nginx too.
# packages: [nginx]
# services:
#   nginx: {reload: [/etc/nginx/]}
# checks:
#   http: {run: \"curl -fsS localhost\", retries: 5}
",
    ),
    ("roles/web/root/var/www/html/index.html.j2", "<h1>{{ web.greeting | escape }} from {{ host.short }}</h1>\n"),
    (
        "hosts/web1.yml",
        "\
# One file for each host. This name is the one to enrol; it need not be the machine's hostname.
roles: [web]

# os: debian/12
# environment: prod
# facts: {ip: 192.0.2.10}
# parameters:
#   web: {greeting: Good morning}
",
    ),
];

/// Writes the site's files and returns their paths. It writes nothing if any of them exists.
///
/// Another tool's tree gets only the settings: the example's files would go to its real hosts.
pub fn scaffold(root: &Path, name: &str) -> Result<Vec<&'static str>> {
    let settings = format!(
        "# The fleet's name. Hosts refuse the releases of any other fleet.\nname: {}\n\n{SETTINGS}",
        yaml_text(name)
    );
    let is_foreign = recognise::layout(root).is_ok();
    let example = if is_foreign { &[][..] } else { &FILES };
    let files: Vec<(&str, &str)> = example
        .iter()
        .copied()
        .chain([("imprint.yml", settings.as_str())])
        .collect();
    let names = files.iter().map(|(path, _)| *path).chain(["imprint.yaml"]);
    if let Some(path) = names
        .rev()
        .find(|path| root.join(path).symlink_metadata().is_ok())
    {
        bail!(
            "{} exists already, so nothing was written",
            root.join(path).display()
        );
    }
    files
        .iter()
        .try_for_each(|(path, text)| write_new(&root.join(path), text.as_bytes()))?;
    Ok(["imprint.yml"]
        .into_iter()
        .chain(example.iter().map(|(path, _)| *path))
        .collect())
}
