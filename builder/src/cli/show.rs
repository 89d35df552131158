use super::{Context, output};
use crate::resolve::resolve;
use anyhow::Result;
use std::process::ExitCode;

/// Print a host's roles and parameters
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imprint show web1 --json")]
pub struct Args {
    host: String,
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let site = context.open_site()?;
        let host = site.classify(site.find_host(&self.host)?);
        host.problems.clone().into_result(())?;
        for scope in &host.scopes {
            scope.all_problems().into_result(())?;
            let parameters = resolve(&site, &host.identity, scope)?.parameters;
            let roles: Vec<_> = scope.roles.iter().map(|role| &role.name).collect();
            output::json(&serde_json::json!({"name": host.identity.name, "roles": roles, "parameters": parameters}))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
