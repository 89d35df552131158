//! `imprint secret`.

use super::config::SiteConfig;
use super::print::{Format, warn};
use crate::cli::error::{Result, ensure};
use crate::cli::output;
use anstream::{eprintln, println};
use anyhow::Context;
use imprint_data::files::replace_durably;
use imprint_data::text::count;
use imprint_publish::keys::KeySource;
use imprint_site::secret::stored::{self, SecretFile, is_age_file};
use imprint_site::secret::{Form, encrypt};
use serde_json::json;
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

#[derive(clap::Subcommand)]
pub enum Secret {
    /// Encrypt to the recipients of keys.yml, which needs no private key
    ///
    /// Without --to it prints a `!secret` value for YAML, leaving out the line break that ends a single line.
    #[command(after_help = "Examples:\n  pwgen -s 32 1 | imprint secret encrypt\n  \
                            imprint secret encrypt ~/shop.key --to roles/web/root/etc/tls/shop.key.age")]
    Encrypt {
        /// The plaintext [default: standard input]
        file: Option<PathBuf>,
        /// Write this `NAME.age` file
        #[arg(long, value_name = "FILE")]
        to: Option<PathBuf>,
    },
    /// Print a secret
    #[command(after_help = "Example:\n  imprint secret decrypt roles/db/init.yml db:password")]
    Decrypt(Target),
    /// Change a secret with $VISUAL or $EDITOR
    #[command(after_help = "Example:\n  imprint secret edit roles/web/root/etc/tls/shop.key.age")]
    Edit(Target),
    /// Encrypt every secret of the site to the present recipients of keys.yml
    #[command(after_help = "Example:\n  imprint secret rekey")]
    Rekey(Format),
}

#[derive(clap::Args)]
pub struct Target {
    /// A `NAME.age` file, or a YAML file with `!secret` values
    file: PathBuf,
    /// Which value of a YAML file, such as db:password
    #[arg(id = "value", value_name = "KEY")]
    key: Option<String>,
}

impl Secret {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        match self {
            Self::Encrypt { file, to } => encrypt_input(config, file.as_deref(), to.as_deref())?,
            Self::Decrypt(target) => {
                output::bytes(&target.open()?.decrypt(&config.keyring()?.vault())?.concat())?;
            }
            Self::Edit(target) => edit(config, &target)?,
            Self::Rekey(format) => rekey(config, &format)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Target {
    fn open(&self) -> Result<SecretFile> {
        let file = SecretFile::read(&self.file)?;
        let file = match &self.key {
            Some(key) if !is_age_file(&self.file) => file.select(key)?,
            _ => file,
        };
        ensure!(
            file.count() == 1,
            "{} has {}; name one by its key",
            self.file.display(),
            count(file.count(), "secret")
        );
        Ok(file)
    }
}

fn encrypt_input(config: &SiteConfig, file: Option<&Path>, to: Option<&Path>) -> Result<()> {
    let recipients = config.public_keys()?.recipients()?;
    let mut plain = Vec::new();
    if let Some(file) = file {
        plain = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        if file
            .canonicalize()
            .is_ok_and(|path| path.starts_with(&config.root))
        {
            warn(format_args!(
                "the plaintext {} is inside the site; remove it before you commit",
                file.display()
            ));
        }
    } else {
        if io::stdin().is_terminal() {
            eprintln!("type the secret, then Ctrl-D");
        }
        io::stdin().read_to_end(&mut plain)?;
    }
    // Most likely the program before the pipe has failed.
    ensure!(
        !without_final_break(&plain).is_empty(),
        "the secret is empty"
    );
    if let Some(path) = to {
        return write_age_file(path, &encrypt(&plain, &recipients, Form::Armor)?);
    }
    ensure!(
        str::from_utf8(&plain).is_ok(),
        "a `!secret` value must be text; write a file with --to"
    );
    println!(
        "!secret {}",
        String::from_utf8_lossy(&encrypt(
            without_final_break(&plain),
            &recipients,
            Form::Line
        )?)
    );
    Ok(())
}

fn write_age_file(path: &Path, ciphertext: &[u8]) -> Result<()> {
    ensure!(
        is_age_file(path),
        "{} must end in .age, or hosts would get the ciphertext",
        path.display()
    );
    let write = || {
        fs::create_dir_all(std::path::absolute(path)?.with_file_name(""))?;
        replace_durably(
            path,
            ciphertext,
            path.metadata()
                .map_or(0o644, |old| old.permissions().mode() & 0o777),
        )
    };
    Ok(write().with_context(|| format!("cannot write {}", path.display()))?)
}

/// `echo` and editors end a password with a line break that is no part of it.
fn without_final_break(plain: &[u8]) -> &[u8] {
    let line = plain.strip_suffix(b"\r\n").or(plain.strip_suffix(b"\n"));
    line.filter(|line| !line.contains(&b'\n')).unwrap_or(plain)
}

fn edit(config: &SiteConfig, target: &Target) -> Result<()> {
    let recipients = config.public_keys()?.recipients()?;
    if is_age_file(&target.file) && !target.file.exists() {
        let plain = run_editor(&target.file, &[])?;
        ensure!(
            !plain.is_empty(),
            "the secret is empty, so no file was made"
        );
        return write_age_file(&target.file, &encrypt(&plain, &recipients, Form::Armor)?);
    }
    let file = target.open()?;
    let before = file.decrypt(&config.keyring()?.vault())?.concat();
    let edited = run_editor(&target.file, &before)?;
    let after = if is_age_file(&target.file) || before.ends_with(b"\n") {
        &edited
    } else {
        without_final_break(&edited)
    };
    if after == before {
        eprintln!("the secret did not change");
        return Ok(());
    }
    Ok(file.write(&[after.to_vec()], &recipients)?)
}

/// Lets the user edit `text`. The plaintext is kept in a private folder, in memory where the system
/// has such a place.
fn run_editor(named_like: &Path, text: &[u8]) -> Result<Vec<u8>> {
    let in_memory = env::var_os("XDG_RUNTIME_DIR")
        .map(PathBuf::from)
        .into_iter()
        .chain(["/dev/shm".into()]);
    let private = |place| {
        tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(place)
            .ok()
    };
    let folder = in_memory
        .chain([env::temp_dir()])
        .find_map(private)
        .context("there is no place for a temporary file")?;
    let path = folder
        .path()
        .join(named_like.file_stem().unwrap_or("secret".as_ref()));
    replace_durably(&path, text, 0o600)?;
    let mut editor = Command::new("sh");
    editor
        .args(["-c", r#"eval "${VISUAL:-${EDITOR:-vi}}" '"$1"'"#, "editor"])
        .arg(&path)
        .env_remove(KeySource::VARIABLE);
    ensure!(
        editor.status()?.success(),
        "the editor failed, so nothing was changed"
    );
    Ok(fs::read(path)?)
}

fn rekey(config: &SiteConfig, format: &Format) -> Result<()> {
    let keys = config.keyring()?;
    let recipients = keys.public.recipients()?;
    let vault = keys.vault();
    let files = stored::find_all(&config.root)?;
    // Everything is decrypted first, so that an unreadable secret leaves all files unchanged.
    let plaintexts = files
        .iter()
        .map(|file| file.decrypt(&vault))
        .collect::<anyhow::Result<Vec<_>>>()?;
    files
        .iter()
        .zip(&plaintexts)
        .try_for_each(|(file, plaintexts)| file.write(plaintexts, &recipients))?;
    let secrets = files.iter().map(SecretFile::count).sum();
    let paths = files.iter().map(|file| {
        file.path
            .strip_prefix(&config.root)
            .unwrap_or(&file.path)
            .to_string_lossy()
    });
    format.print(
        &json!({"secrets": secrets, "files": Vec::from_iter(paths)}),
        || {
            let secrets = count(secrets, "secret");
            let files = count(files.len(), "file");
            format!(
                "encrypted {secrets} in {files} to {}",
                count(recipients.len(), "recipient")
            )
        },
    )
}
