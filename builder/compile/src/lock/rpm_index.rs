//! The metadata of a repository for dnf.

use super::Locked;
use imprint_format::catalogue::ArchiveKind;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) const FIELDS: [&str; 10] = [
    "Installed-Size",
    "Files",
    "Provides",
    "Requires",
    "Recommends",
    "Suggests",
    "Supplements",
    "Enhances",
    "Conflicts",
    "Obsoletes",
];
const PRIMARY: &str = "repodata/primary.xml";
const PROLOGUE: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;

/// `repomd.xml` and the primary list. That has all the files that are needed, so no other list is.
pub(super) fn files(packages: &[Arc<Locked>]) -> BTreeMap<String, String> {
    let count = packages.len();
    let entries: String = packages.iter().map(|it| entry(it)).collect();
    let primary = format!(
        r#"{PROLOGUE}
<metadata xmlns="http://linux.duke.edu/metadata/common" xmlns:rpm="http://linux.duke.edu/metadata/rpm" packages="{count}">
{entries}</metadata>
"#
    );
    let sha256 = const_hex::encode(Sha256::digest(&primary));
    let size = primary.len();
    let repomd = format!(
        r#"{PROLOGUE}
<repomd xmlns="http://linux.duke.edu/metadata/repo">
<data type="primary"><checksum type="sha256">{sha256}</checksum><location href="{PRIMARY}"/><size>{size}</size></data>
</repomd>
"#
    );
    [
        ("repodata/repomd.xml".into(), repomd),
        (PRIMARY.into(), primary),
    ]
    .into()
}

fn entry(package: &Locked) -> String {
    let (name, version, architecture) = package.id();
    let Locked { sha256, size, .. } = package;
    let file = ArchiveKind::Rpm.file_name(name, version, architecture);
    let version = version_attributes(version);
    let installed = escaped(package.field("Installed-Size"));
    let source = package.source.replace(' ', "-");
    let mut format = format!("<rpm:sourcerpm>{source}.src.rpm</rpm:sourcerpm>\n");
    for (field, value) in &package.index {
        let values = value.split(", ");
        format += &match &**field {
            "Installed-Size" => continue,
            "Files" => values
                .map(|it| format!("<file>{}</file>\n", escaped(it)))
                .collect(),
            _ => {
                let tag = field.to_ascii_lowercase();
                let relations: String = values.map(relation).collect();
                format!("<rpm:{tag}>\n{relations}</rpm:{tag}>\n")
            }
        };
    }
    format!(
        r#"<package type="rpm"><name>{name}</name><arch>{architecture}</arch><version {version}/>
<checksum type="sha256" pkgid="YES">{sha256}</checksum>
<size package="{size}" installed="{installed}"/><location href="{file}"/>
<format>{format}</format></package>
"#
    )
}

/// `NAME` or `NAME OPERATOR VERSION`. A boolean relation, in brackets, counts as a name.
fn relation(text: &str) -> String {
    const FLAGS: [(&str, &str); 5] = [
        ("=", "EQ"),
        ("<", "LT"),
        ("<=", "LE"),
        (">", "GT"),
        (">=", "GE"),
    ];
    if let [name, operator, version] = text.split(' ').collect::<Vec<_>>()[..]
        && !text.starts_with('(')
        && let Some((_, flags)) = FLAGS.iter().find(|it| it.0 == operator)
    {
        let name = escaped(name);
        let version = version_attributes(version);
        return format!("<rpm:entry name=\"{name}\" flags=\"{flags}\" {version}/>\n");
    }
    format!("<rpm:entry name=\"{}\"/>\n", escaped(text))
}

fn version_attributes(version: &str) -> String {
    let version = escaped(version);
    let (epoch, rest) = version.split_once(':').unwrap_or(("0", &version));
    match rest.rsplit_once('-') {
        Some((upstream, release)) => format!(r#"epoch="{epoch}" ver="{upstream}" rel="{release}""#),
        None => format!(r#"epoch="{epoch}" ver="{rest}""#),
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
