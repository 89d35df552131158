use super::Context;
use super::error::Result;
use anstream::{eprintln, println};
use imprint_site::author::scaffold::scaffold;
use std::path::PathBuf;
use std::process::ExitCode;

/// Write a small, commented site to start from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imprint init fleet && cd fleet && imprint keys new")]
pub struct Args {
    /// Where to write it; created if it is missing [default: the site's folder]
    dir: Option<PathBuf>,
    /// The fleet's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let root: PathBuf = context
            .site
            .join(self.dir.unwrap_or_default())
            .components()
            .collect();
        let of_folder = std::path::absolute(&root)?
            .file_name()
            .map(|name| name.to_string_lossy().into_owned());
        let name = self.name.or(of_folder).unwrap_or_else(|| "fleet".into());
        for path in scaffold(&root, &name)? {
            let path = root.join(path);
            println!(
                "wrote {}",
                path.strip_prefix(".").unwrap_or(&path).display()
            );
        }
        eprintln!("next, in that folder: `imprint keys new`, then `imprint build --to DIR`");
        Ok(ExitCode::SUCCESS)
    }
}
