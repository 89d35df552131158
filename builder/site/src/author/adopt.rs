//! Copies a machine's existing files into a layer, with their owners and modes.

use super::{create, write_new, yaml_text};
use crate::layer::{Suffixes, is_junk_file};
use crate::layout::Folders;
use crate::layout::native::DEFAULT_HIERARCHY;
use crate::secret::{Form, Recipient, encrypt};
use crate::site::Site;
use anyhow::{Context, Result, bail, ensure};
use imprint_data::diagnostic::SourceFile;
use imprint_data::yaml::{self, Dialect, Kind, YamlNode};
use imprint_format::HostPath;
use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

/// A layer that is being added to. Nothing is written until [`Adoption::save`].
pub struct Adoption<'a> {
    site: &'a Site,
    /// The tree that the files are taken from.
    machine: &'a Path,
    folder: String,
    yaml_file: String,
    yaml: String,
    /// The private folders that were declared for the sake of a file in them.
    declared_folders: Vec<HostPath>,
    pub copies: Vec<Copy>,
}

/// Which of the adopted files are stored encrypted.
#[derive(Clone, Copy, PartialEq)]
pub enum Encrypt {
    /// Those that not everyone may read, by their own mode or that of a folder above.
    PrivateFiles,
    Nothing,
}

/// One file or symlink that is to be copied into the layer.
#[derive(serde::Serialize)]
pub struct Copy {
    pub path: HostPath,
    /// Within the site.
    pub file: String,
    pub encrypted: bool,
    #[serde(skip)]
    metadata: Metadata,
}

impl<'a> Adoption<'a> {
    /// Starts adding to `layer`, from the tree at `machine`.
    pub fn new(site: &'a Site, machine: &'a Path, layer: &str) -> Result<Self> {
        let layer = &*layer_name(site, layer)?;
        let folders = Folders::new(&site.root);
        let place = folders.find(layer);
        let folder = place.as_ref().map_or(layer, |place| &place.path).to_owned();
        let stated = place
            .and_then(|place| place.file())
            .or_else(|| folders.list(&folder).get("init")?.file());
        let yaml = stated
            .as_ref()
            .map(|file| fs::read_to_string(site.root.join(file)))
            .transpose()?
            .unwrap_or_default();
        Ok(Self {
            site,
            machine,
            yaml_file: stated.unwrap_or_else(|| format!("{folder}/init.yml")),
            folder,
            yaml,
            declared_folders: Vec::new(),
            copies: Vec::new(),
        })
    }

    /// A folder stands for all that is in it. A file that not everyone may read counts as private.
    pub fn add(&mut self, path: &HostPath, encryption: Encrypt) -> Result<()> {
        let source = self.source(path);
        let metadata = source
            .symlink_metadata()
            .with_context(|| format!("cannot read {}", source.display()))?;
        if metadata.is_dir() {
            if !self.declared_folders.contains(path) {
                self.declare("dirs", path, &metadata, metadata.mode())?;
            }
            let mut names = fs::read_dir(&source)?
                .map(|entry| Ok(entry?.file_name()))
                .collect::<Result<Vec<_>>>()?;
            names.sort();
            return names.iter().try_for_each(|name| {
                self.add(
                    &path.join(name.to_str().context("a name is not UTF-8")?)?,
                    encryption,
                )
            });
        }
        ensure!(
            metadata.is_file() || metadata.is_symlink(),
            "{path} is neither a file, a folder nor a symlink"
        );
        let may_encrypt = metadata.is_file() && encryption == Encrypt::PrivateFiles;
        let mut encrypted = may_encrypt && metadata.mode() & 0o004 == 0;
        let mut mode = metadata.mode();
        if may_encrypt && !encrypted && self.is_behind_private_folder(&source)? {
            encrypted = true;
            if !self.declare_private_folder(path)? {
                mode &= !0o007;
            }
        }
        let name = path.file_name();
        let is_special = Suffixes::of(name).0 != name
            || is_junk_file(name)
            || matches!(name, ".keep" | ".gitkeep");
        let stem = format!("{}/root{path}", self.folder);
        for taken in ["", ".whole", ".part"]
            .iter()
            .flat_map(|a| ["", ".j2", ".age", ".j2.age"].map(|b| format!("{stem}{a}{b}")))
        {
            ensure!(
                self.site.root.join(&taken).symlink_metadata().is_err(),
                "the layer has {path} already, in {taken}"
            );
        }
        if metadata.is_file() {
            self.declare("files", path, &metadata, mode)?;
        }
        let file = format!(
            "{stem}{}{}",
            if is_special { ".whole" } else { "" },
            if encrypted { ".age" } else { "" }
        );
        self.copies.push(Copy {
            path: path.clone(),
            file,
            encrypted,
            metadata,
        });
        Ok(())
    }

    /// Writes the copies and the layer's YAML. Private files are encrypted to `recipients`.
    pub fn save(&self, recipients: &[Recipient]) -> Result<()> {
        let open = |copy: &Copy| {
            fs::File::open(self.source(&copy.path))
                .with_context(|| format!("cannot read {}", copy.path))
        };
        self.copies
            .iter()
            .filter(|copy| copy.metadata.is_file())
            .try_for_each(|copy| open(copy).map(drop))?;
        for copy in &self.copies {
            let source = self.source(&copy.path);
            let target = self.site.root.join(&copy.file);
            if copy.metadata.is_symlink() {
                fs::create_dir_all(target.with_file_name(""))?;
                symlink(fs::read_link(source)?, target)?;
            } else if copy.encrypted {
                write_new(
                    &target,
                    &encrypt(&fs::read(source)?, recipients, Form::Armor)?,
                )?;
            } else {
                std::io::copy(
                    &mut open(copy)?,
                    &mut create(&target, copy.metadata.mode() & 0o777 | 0o600)?,
                )?;
            }
        }
        let file = self.site.root.join(&self.yaml_file);
        fs::create_dir_all(file.with_file_name(""))?;
        let mode = file.metadata().map_or(0o644, |it| it.mode() & 0o777);
        Ok(imprint_data::files::replace_durably(
            &file.canonicalize().unwrap_or(file),
            self.yaml.as_bytes(),
            mode,
        )?)
    }

    fn source(&self, path: &HostPath) -> PathBuf {
        self.machine.join(path.relative())
    }

    /// Whether others cannot reach `source`. The top of a copied tree is not the machine's own, so
    /// its mode does not count.
    fn is_behind_private_folder(&self, source: &Path) -> Result<bool> {
        let top = self.machine.canonicalize()?;
        let real = source.canonicalize()?;
        let folders = real.ancestors().skip(1);
        for folder in folders.take_while(|folder| *folder != top) {
            if is_private(&folder.metadata()?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Declares the nearest private folder above `path`, or a new host would make it with a mode
    /// that lets everyone in. Returns whether the layer now keeps the path private.
    fn declare_private_folder(&mut self, path: &HostPath) -> Result<bool> {
        for folder in std::iter::successors(path.parent(), HostPath::parent) {
            let metadata = self.source(&folder).symlink_metadata()?;
            if !metadata.is_dir() || !is_private(&metadata) {
                continue;
            }
            let text = self.yaml.trim_start_matches('\u{feff}');
            let document = yaml::parse(&SourceFile::new(&*self.yaml_file, text), Dialect::Native)?;
            if let Some(stated) = document.get("dirs").and_then(|it| it.get(folder.as_str())) {
                let mode = stated.get("mode").and_then(YamlNode::as_scalar);
                return Ok(mode.is_some_and(|mode| mode.text.ends_with(['0', '2', '4', '6'])));
            }
            self.declare("dirs", &folder, &metadata, metadata.mode())?;
            self.declared_folders.push(folder);
            return Ok(true);
        }
        Ok(false)
    }

    /// Inserts text, so that the author's comments and layout stay.
    fn declare(
        &mut self,
        section: &str,
        path: &HostPath,
        metadata: &Metadata,
        mode: u32,
    ) -> Result<()> {
        let owner = self.name_of("passwd", metadata.uid());
        let group = self.name_of("group", metadata.gid());
        let key = yaml_text(path.as_str());
        let entry = format!(
            "{key}: {{owner: {owner}, group: {group}, mode: {:04o}}}",
            mode & 0o7777
        );
        let parse =
            |text: &str| yaml::parse(&SourceFile::new(&*self.yaml_file, text), Dialect::Native);
        let (mark, text) = self
            .yaml
            .split_at(self.yaml.len() - self.yaml.trim_start_matches('\u{feff}').len());
        let document = parse(text)?;
        let count = |document: &YamlNode| {
            document
                .get(section)
                .and_then(|it| Some(it.entries().ok()?.len()))
                .unwrap_or(0)
        };
        ensure!(
            document
                .get(section)
                .and_then(|it| it.get(path.as_str()))
                .is_none(),
            "{} declares {path} already",
            self.yaml_file
        );
        let (at, addition) = insertion(text, &document, section, &entry);
        let addition = if text.contains("\r\n") {
            addition.replace('\n', "\r\n")
        } else {
            addition
        };
        let edited = [&text[..at], &addition, &text[at..]].concat();
        if !parse(&edited).is_ok_and(|edited| count(&edited) == count(&document) + 1) {
            bail!(
                "cannot add to {} as it is laid out; write its `{section}:` with one entry to a line",
                self.yaml_file
            );
        }
        self.yaml = format!("{mark}{edited}");
        Ok(())
    }

    /// The name of a user or group. Its number is the last resort, since that may mean someone else
    /// on another machine.
    fn name_of(&self, database: &str, id: u32) -> String {
        let table = fs::read_to_string(self.machine.join("etc").join(database)).unwrap_or_default();
        let id = id.to_string();
        let name = table
            .lines()
            .find(|line| line.split(':').nth(2) == Some(&id))
            .and_then(|line| line.split(':').next());
        name.or((id == "0").then_some("root"))
            .map_or(id.clone(), yaml_text)
    }
}

/// Whether others may not enter the folder.
fn is_private(folder: &Metadata) -> bool {
    folder.mode() & 0o001 == 0
}

/// Where in `text` to insert what, to make `entry` the first of its section.
fn insertion(text: &str, document: &YamlNode, section: &str, entry: &str) -> (usize, String) {
    let Some(stated) = document
        .entries()
        .unwrap_or_default()
        .iter()
        .find(|it| &*it.name == section)
    else {
        let end = text
            .trim_end()
            .strip_suffix("\n...")
            .map_or(text.len(), |before| before.len() + 1);
        let gap = if end == 0 || text[..end].ends_with('\n') {
            ""
        } else {
            "\n"
        };
        return (end, format!("{gap}{section}:\n  {entry}\n"));
    };
    let start = stated.value.span.range().start;
    let key_end = stated.key.span.range().end;
    let next_line = text[key_end..]
        .find('\n')
        .map(|offset| key_end + offset + 1);
    match (&stated.value.kind, next_line) {
        (Kind::Map(entries), _) if text[start..].starts_with('{') => (
            start + 1,
            format!("{entry}{}", if entries.is_empty() { "" } else { ", " }),
        ),
        (Kind::Map(entries), Some(line)) => (
            line,
            format!(
                "{}{entry}\n",
                " ".repeat(entries.first().map_or(2, |it| it.key.span.column() - 1))
            ),
        ),
        (_, Some(line)) => (line, format!("  {entry}\n")),
        (_, None) => (text.len(), format!("\n  {entry}\n")),
    }
}

/// Checks the layer's name, since a typo would put the file where no host gets it.
fn layer_name(site: &Site, typed: &str) -> Result<String> {
    let name = typed
        .trim_start_matches("./")
        .trim_end_matches('/')
        .replace("::", "/");
    if let Some(host) = name.strip_prefix("hosts/") {
        return Ok(format!("hosts/{}", site.find_host(host)?));
    }
    let stated = site
        .settings
        .hierarchy
        .as_ref()
        .map(|patterns| patterns.iter().map(|it| it.as_str()).collect());
    let patterns: Vec<&str> = stated.unwrap_or_else(|| DEFAULT_HIERARCHY.to_vec());
    let fits = |pattern: &&str| {
        pattern
            .split_once("${")
            .map_or(name == *pattern, |(start, _)| {
                name.len() > start.len() && name.starts_with(start)
            })
    };
    let is_tidy = format!("/{name}").parse::<HostPath>().is_ok();
    ensure!(
        is_tidy && patterns.iter().any(fits),
        "`{typed}` is not a layer; name one such as common, roles/web or hosts/web1"
    );
    Ok(name)
}
