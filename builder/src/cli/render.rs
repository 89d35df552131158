use super::error::{Result, bail};
use super::{Context, output};
use anyhow::Context as _;
use imprint_compile::assemble::Assembler;
use imprint_compile::render::{Body, SecretMode};
use imprint_data::text::count;
use imprint_format::entry::{Entry, EntryKind};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const COPY_BYTES: u64 = 4 << 20;

/// Write a host's files under a folder, to look at them
///
/// Secrets become placeholders and owners are not set. Where the site only appends to the host's
/// own file, the file here has just the appended text.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imprint render web1 /tmp/web1")]
pub struct Args {
    /// The host's name, in full or up to its first dot
    host: String,
    /// Created if it is missing. Files that are already in it are replaced, never removed
    dir: PathBuf,
    /// Only this environment's files, on a host that is in several
    #[arg(long, value_name = "ENV")]
    environment: Option<String>,
    /// List the entries as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let site = context.open_site()?;
        let host = Assembler::new(&site, SecretMode::Placeholders)
            .host(site.classify(site.find_host(&self.host)?), &[]);
        output::warn_or_fail(host.problems.clone())?;
        if let Some(wanted) = &self.environment
            && !host
                .scopes
                .iter()
                .any(|scope| scope.actions.environment == *wanted)
        {
            bail!(
                "{} is not in environment {wanted}",
                host.classified.identity.name
            );
        }
        if self
            .dir
            .canonicalize()
            .is_ok_and(|dir| dir.parent().is_none())
        {
            bail!("render is for looking at files; a machine gets them with `fetch switch`");
        }
        let wanted = |name: Option<&str>| {
            name.is_none() || self.environment.is_none() || name == self.environment.as_deref()
        };
        let mut entries: BTreeMap<_, (&Entry, Body)> = BTreeMap::new();
        for item in host
            .scopes
            .iter()
            .filter(|it| wanted(it.environment()))
            .flat_map(|it| it.files.iter())
        {
            let Some(entry) = item.entry() else { continue };
            let appends = |(_, body): &mut (_, Body)| {
                body.chunks.extend(
                    item.body
                        .chunks
                        .iter()
                        .filter(|_| entry.kind == EntryKind::Append)
                        .cloned(),
                )
            };
            entries
                .entry(&entry.path)
                .and_modify(appends)
                .or_insert((entry, item.body.clone()));
        }
        fs::create_dir_all(&self.dir)
            .with_context(|| format!("cannot create {}", self.dir.display()))?;
        for (entry, body) in entries.values() {
            write(&self.dir, entry, body)
                .with_context(|| format!("cannot write {}{}", self.dir.display(), entry.path))?;
        }
        if self.json {
            output::json(&entries.values().map(|(entry, _)| entry).collect::<Vec<_>>())?;
        } else {
            let written = entries
                .values()
                .filter(|(entry, _)| entry.kind != EntryKind::Absent)
                .count();
            anstream::println!(
                "wrote {} under {}",
                count(written, "path"),
                self.dir.display()
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write(dir: &Path, entry: &Entry, body: &Body) -> anyhow::Result<()> {
    if entry.kind == EntryKind::Absent {
        return Ok(());
    }
    // A link from an earlier render may point anywhere.
    if let Some(link) = entry
        .path
        .ancestors()
        .find(|folder| dir.join(&folder[1..]).is_symlink())
    {
        anyhow::bail!("{link} is a symlink there; render into an empty folder");
    }
    let path = dir.join(entry.path.relative());
    fs::create_dir_all(path.parent().unwrap_or(dir))?;
    if path.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
        fs::remove_file(&path)?;
    }
    let mode = entry.mode_on_host(None);
    match &entry.kind {
        EntryKind::Symlink(target) => symlink(target, &path)?,
        kind if kind.is_directory() => {
            fs::create_dir_all(&path)?;
            // The caller must still be able to fill it.
            fs::set_permissions(&path, Permissions::from_mode(mode | 0o700))?;
        }
        _ => {
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?;
            match body.plain_file() {
                Some(source) => (0..source.size())
                    .step_by(COPY_BYTES as usize)
                    .try_for_each(|at| {
                        anyhow::Ok(file.write_all(&source.read(at, COPY_BYTES)?)?)
                    })?,
                None => file.write_all(&body.read()?)?,
            }
            file.set_permissions(Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}
