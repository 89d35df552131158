//! `imprint lock`.

use super::error::Result;
use super::{Context, output};
use anstream::println;
use imprint_compile::lock::FILE_NAME;
use imprint_compile::lock::resolve::{PackageChange, SystemSummary, Update, write_lock};
use imprint_data::text::{count, escaped};
use indicatif::DecimalBytes;
use std::collections::BTreeSet;
use std::process::ExitCode;

/// Resolve the site's packages into imprint.lock
///
/// It has apt or dnf verify the site's `repositories` and solve each host's packages, in a folder
/// of its own. It needs no root and no key. Without --update, it only adds what is missing.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  imprint lock\n  imprint lock --update openssl")]
pub struct Args {
    /// Move these packages, or else all, to the newest versions
    #[arg(long, value_name = "PACKAGE", num_args = 0..)]
    update: Option<Vec<String>>,
    /// Print {"changed", "systems"}
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let update = match self.update {
            None => Update::Nothing,
            Some(names) if names.is_empty() => Update::Everything,
            Some(names) => Update::Packages(names),
        };
        let outcome = write_lock(&context.open_site()?, &update)?;
        output::problems(&outcome.warnings);
        if self.json {
            let report =
                serde_json::json!({"changed": outcome.is_changed, "systems": outcome.systems});
            output::json(&report)?;
            return Ok(ExitCode::SUCCESS);
        }
        outcome.systems.iter().for_each(print_system);
        match outcome.is_changed {
            true => println!("wrote {FILE_NAME}"),
            false => println!("{FILE_NAME} is unchanged"),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_system(summary: &SystemSummary) {
    println!(
        "{}: {}, {}",
        escaped(&summary.system),
        count(summary.packages, "package"),
        DecimalBytes(summary.bytes)
    );
    let list = |versions: &BTreeSet<String>| Vec::from_iter(versions.iter().cloned()).join(", ");
    for PackageChange { name, from, to } in &summary.changes {
        match (from.is_empty(), to.is_empty()) {
            (true, _) => println!("+ {name} {}", list(to)),
            (_, true) => println!("- {name} {}", list(from)),
            _ if from == to => println!("! {name} {}, with other content", list(to)),
            _ => println!("! {name} {} -> {}", list(from), list(to)),
        }
    }
}
