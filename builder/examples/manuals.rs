//! Writes the man pages and shell completions of both programs under a folder laid out like `/usr/share`.
//!
//! ```text
//! cargo run --example manuals imprint|fetch DIR
//! ```

use clap::CommandFactory;
use clap_complete::Shell;
use std::fs::{File, create_dir_all};
use std::path::Path;

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (name, mut command, share) = match &arguments[..] {
        [name, share] if name == "imprint" => {
            (name, imprint::cli::Cli::command(), Path::new(share))
        }
        [name, share] if name == "fetch" => (name, imprint_fetch::cli::command(), Path::new(share)),
        _ => return Err(std::io::Error::other("usage: manuals imprint|fetch DIR")),
    };
    create_dir_all(share.join("man/man1"))?;
    clap_mangen::generate_to(command.clone(), share.join("man/man1"))?;
    for (shell, folder, file) in [
        (Shell::Bash, "bash-completion/completions", name.clone()),
        (Shell::Zsh, "zsh/vendor-completions", format!("_{name}")),
        (
            Shell::Fish,
            "fish/vendor_completions.d",
            format!("{name}.fish"),
        ),
    ] {
        create_dir_all(share.join(folder))?;
        clap_complete::generate(
            shell,
            &mut command,
            name,
            &mut File::create(share.join(folder).join(file))?,
        );
    }
    Ok(())
}
