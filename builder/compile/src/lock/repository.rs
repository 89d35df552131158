//! A package repository, and the text that tells apt or dnf about it.

use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_format::catalogue::ArchiveKind;
use imprint_site::layer::SiteFile;
use serde::Deserialize;
use std::sync::Arc;
use url::Url;

/// A declared repository whose values have been checked.
#[derive(Clone)]
pub(crate) struct Repository {
    pub name: String,
    pub origin: Origin,
    pub architectures: Vec<String>,
    pub keys: Option<SigningKeys>,
    pub trusted: bool,
    pub may_be_expired: bool,
    pub span: Span,
}

/// What decides which packages a repository offers. The lock knows a repository by this.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(crate) struct Origin {
    pub url: String,
    #[serde(default)]
    pub suites: Vec<String>,
    #[serde(default)]
    pub components: Vec<String>,
}

/// A file of OpenPGP public keys.
#[derive(Clone)]
pub(crate) struct SigningKeys {
    pub file: Arc<SiteFile>,
    pub is_armored: bool,
}

impl Origin {
    pub(crate) fn kind(&self) -> ArchiveKind {
        if self.suites.is_empty() {
            ArchiveKind::Rpm
        } else {
            ArchiveKind::Deb
        }
    }

    /// The URL in full. dnf misreads one that starts with `file:/` and not `file:///`.
    pub(crate) fn full_url(&self) -> String {
        match self.url.strip_prefix("file:/") {
            Some(path) => format!("file:///{}", path.trim_start_matches('/')),
            None => self.url.clone(),
        }
    }

    /// Fails unless apt, dnf and imprint all take `text` for the same single place.
    pub(crate) fn check_url(text: &str) -> Result<(), &'static str> {
        if text.contains('$') {
            return Err("a URL cannot have a variable of apt or dnf; use a `${...}` reference");
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/@%+=[]".contains(c);
        if !text.chars().all(is_plain) {
            return Err("a repository's URL can have only letters, digits and `-._~:/@%+=[]`");
        }
        let starts = ["http://", "https://", "file:/"];
        let url = Url::parse(text)
            .ok()
            .filter(|_| starts.iter().any(|start| text.starts_with(start)))
            .filter(|_| !text.starts_with("file://") || text.starts_with("file:///"))
            .ok_or("a repository's URL starts with `https://`, `http://` or `file:/`")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a repository's URL cannot have a login, since everyone could read it");
        }
        Ok(())
    }
}

impl SigningKeys {
    /// Looks only at the kind of file. Whether the keys are sound is for apt or dnf to say.
    pub(crate) fn open(file: Arc<SiteFile>) -> Result<Self, Diagnostic> {
        const ARMOR: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
        // The first byte of a public-key packet, in its old and new forms (RFC 9580, section 4.2).
        const PACKET_STARTS: [u8; 4] = [0x98, 0x99, 0x9a, 0xc6];
        let start = file.read(0, 4096)?;
        let is_binary = start.first().is_some_and(|it| PACKET_STARTS.contains(it));
        if !is_binary && !String::from_utf8_lossy(&start).contains(ARMOR) {
            let message = format!("{} is not an OpenPGP public key", file.name);
            return Err(Diagnostic::error(message).help("write it with `gpg --export --armor`"));
        }
        Ok(Self {
            file,
            is_armored: !is_binary,
        })
    }
}

impl Repository {
    /// Where its keys go in `folder`. apt tells their form by the name's ending.
    pub(crate) fn key_path(&self, folder: &str) -> Option<String> {
        let ending = match self.keys.as_ref()?.is_armored {
            true => "asc",
            false => "gpg",
        };
        Some(format!("{folder}/{}.{ending}", self.name))
    }

    /// The text of its `.sources` or `.repo` file.
    pub(crate) fn configuration(&self, key_path: Option<&str>) -> String {
        let Self { name, origin, .. } = self;
        if origin.kind() == ArchiveKind::Rpm {
            let url = origin.full_url();
            let check = match key_path {
                Some(path) => format!("gpgcheck=1\ngpgkey=file://{path}"),
                None => "gpgcheck=0".to_owned(),
            };
            return format!("[{name}]\nname={name}\nbaseurl={url}\nenabled=1\n{check}\n");
        }
        let only_if = |holds: bool, value: &str| String::from(if holds { value } else { "" });
        let fields = [
            ("Types", "deb".to_owned()),
            ("URIs", origin.url.clone()),
            ("Suites", origin.suites.join(" ")),
            ("Components", origin.components.join(" ")),
            ("Architectures", self.architectures.join(" ")),
            ("Signed-By", key_path.unwrap_or_default().to_owned()),
            ("Trusted", only_if(self.trusted, "yes")),
            ("Check-Valid-Until", only_if(self.may_be_expired, "no")),
        ];
        let stated = fields.iter().filter(|(_, value)| !value.is_empty());
        stated
            .map(|(field, value)| format!("{field}: {value}\n"))
            .collect()
    }
}
