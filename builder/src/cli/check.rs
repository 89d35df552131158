use super::error::Result;
use super::{Context, output};
use imprint_compile::assemble::Assembler;
use imprint_compile::check::check_all;
use imprint_compile::render::SecretMode;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::text::count;
use std::process::ExitCode;

/// Report every error in the site, with file, line and cause
///
/// It compiles every host as a build would, but needs no key: secrets become placeholders.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imprint -C site check")]
pub struct Args {
    /// Print {"ok", "hosts", "problems"}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (hosts, problems): (usize, Diagnostics) = match context.open_site() {
            Ok(site) => (
                site.hosts().len(),
                check_all(&Assembler::new(&site, SecretMode::Placeholders)),
            ),
            Err(problems) => (0, problems),
        };
        let ok = !problems.has_errors();
        if self.json {
            output::json(&serde_json::json!({"ok": ok, "hosts": hosts, "problems": problems}))?;
        } else {
            output::problems(&problems);
            if ok {
                anstream::println!("{} checked, no errors", count(hosts, "host"));
            }
        }
        Ok(if ok {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
