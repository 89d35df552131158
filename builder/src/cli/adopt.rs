use super::error::Result;
use super::operate::config::SiteConfig;
use super::{Context, output};
use anyhow::Context as _;
use imprint_format::HostPath;

use imprint_site::author::adopt::{Adoption, Encrypt};

use std::path::PathBuf;
use std::process::ExitCode;

/// Copy existing files into a layer, with their owners and modes
///
/// A file that not everyone may read is encrypted, so that it can be committed.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  imprint adopt /etc/nginx/nginx.conf --to roles/web\n  imprint adopt /etc/motd --to hosts/web1 --root /mnt/web1"
)]
pub struct Args {
    /// Files, symlinks or folders, by their paths on the machine
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Such as common, roles/web or hosts/web1
    #[arg(long, visible_alias = "layer", value_name = "LAYER")]
    to: String,
    /// Take the files from this tree, such as a mounted or copied machine
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Encrypt nothing
    #[arg(long)]
    plain: bool,
    /// Print [{"path", "file", "encrypted"}]
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let site = context.open_site()?;
        let mut adoption = Adoption::new(&site, &self.root, &self.to)?;
        let encryption = if self.plain {
            Encrypt::Nothing
        } else {
            Encrypt::PrivateFiles
        };
        for path in &self.paths {
            let path: PathBuf = std::path::absolute(path)?.components().collect();
            adoption.add(
                &path
                    .to_str()
                    .context("a name is not UTF-8")?
                    .parse::<HostPath>()
                    .map_err(anyhow::Error::from)?,
                encryption,
            )?;
        }
        let recipients = match adoption.copies.iter().find(|copy| copy.encrypted) {
            Some(copy) => SiteConfig::new(context)?
                .public_keys()
                .and_then(|keys| Ok(keys.recipients()?))
                .map_err(|why| anyhow::anyhow!("{why}"))
                .with_context(|| {
                    format!(
                        "{} is not readable by all, so it is to be encrypted (--plain would not)",
                        copy.path
                    )
                })?,
            None => Vec::new(),
        };
        adoption.save(&recipients)?;
        if self.json {
            output::json(&adoption.copies)?;
        } else {
            adoption
                .copies
                .iter()
                .for_each(|copy| anstream::println!("adopted {} as {}", copy.path, copy.file));
        }
        Ok(ExitCode::SUCCESS)
    }
}
