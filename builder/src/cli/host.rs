use super::error::{Result, bail};
use super::roles::Described;
use super::{Context, output};
use anstream::{eprint, eprintln, println};
use imprint_compile::assemble::Assembler;
use imprint_compile::render::SecretMode;
use imprint_data::value::key_path;
use imprint_site::Site;
use imprint_site::author::new_host::{NewHost, offered, typed_value, variables, with_value};
use imprint_site::classify::Classified;
use imprint_site::classify::check_name;
use imprint_site::resolve::resolve;
use std::io::IsTerminal;
use std::process::ExitCode;

/// Add a host to the site
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "Example:\n  imprint host add web5.ny.example.com --role web --os debian/12 --set web:port=8080 --with debug_tools";

#[derive(clap::Subcommand)]
enum Command {
    Add(Add),
}

/// Write the file for a new host
///
/// It offers the optional roles and asks for the variables that are marked `ask`, or that are
/// required and have no value. An empty answer takes the default. Answers may also be piped in, one
/// to a line.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
struct Add {
    /// The host's name, which is also its file's
    name: String,
    /// A role to give it; may be repeated
    #[arg(
        long = "role",
        visible_alias = "roles",
        value_name = "ROLE",
        value_delimiter = ','
    )]
    roles: Vec<String>,
    /// An optional role to opt in to; may be repeated
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    with: Vec<String>,
    /// A parameter, such as web:port=8080; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// A fact, such as ip=192.0.2.7; may be repeated
    #[arg(long = "fact", value_name = "KEY=VALUE", value_parser = assignment)]
    facts: Vec<(String, String)>,
    /// Such as debian/12
    #[arg(long)]
    os: Option<String>,
    /// The environment to put it in
    #[arg(long, value_name = "ENV")]
    environment: Option<String>,
    /// Ask nothing, and take the defaults
    #[arg(long)]
    no_input: bool,
    /// Print {"name", "file", "roles"}
    #[arg(long)]
    json: bool,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("expected KEY=VALUE")
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let Command::Add(add) = self.command;
        add.run(context)
    }
}

impl Add {
    fn run(self, context: &Context) -> Result<ExitCode> {
        let site = context.open_site()?;
        let mut new = self.start(&site)?;
        // A script that gives its values as options must not hang on a standard input that it left
        // open.
        let asks = !self.no_input
            && (std::io::stdin().is_terminal() || (self.set.is_empty() && self.with.is_empty()));
        for (role, description) in offered(&site, &new.classify(&site)?)
            .into_iter()
            .filter(|_| asks && self.with.is_empty())
        {
            let about = description.map(|it| format!(" ({it})")).unwrap_or_default();
            if ask(&format!("Add the optional role {role}{about}? [y/N]"))?
                .is_some_and(|it| it.to_lowercase().starts_with('y'))
            {
                new.with.push(role.to_string());
            }
        }
        let host = new.classify(&site)?;
        for (key, text) in &self.set {
            new.parameters = with_value(
                &new.parameters,
                key,
                typed_value(text, variables(&host).get(key.as_str()).copied()),
            )?;
        }
        if asks {
            ask_for_variables(&site, &host, &mut new)?;
        }
        let host =
            Assembler::new(&site, SecretMode::Placeholders).host(new.classify(&site)?.into(), &[]);
        // Hosts that need each other can only be added one at a time, so the fleet's own errors do
        // not stop this.
        for scope in &host.classified.scopes {
            let mut problems = imprint_data::diagnostic::Diagnostics::new();
            imprint_site::resolve::check_variables(
                scope,
                &resolve(&site, &host.classified.identity, scope)?,
                &mut problems,
            );
            problems.into_result(())?;
        }
        new.write(&site)?;
        output::problems(
            &host
                .problems
                .iter()
                .cloned()
                .map(|problem| problem.into_warning())
                .collect(),
        );
        if self.json {
            let roles: Vec<_> = host
                .classified
                .scopes
                .iter()
                .flat_map(|scope| &scope.roles)
                .map(|role| &role.name)
                .collect();
            output::json(
                &serde_json::json!({"name": new.name, "file": new.file_name(), "roles": roles}),
            )?;
        } else {
            println!("wrote {}", new.file_name());
        }
        Ok(ExitCode::SUCCESS)
    }

    fn start(&self, site: &Site) -> Result<NewHost> {
        let name = self.name.to_lowercase();
        check_name("host", &name)?;
        if site.hosts().iter().any(|host| **host == name) {
            bail!("the site has a host {name} already");
        }
        let os = self.os.clone();
        let environment = self.environment.clone();
        let roles = self.roles.clone();
        let with = self.with.clone();
        let mut new = NewHost {
            name: name.into(),
            os,
            environment,
            roles,
            with,
            ..NewHost::default()
        };
        for (key, text) in &self.facts {
            new.facts = with_value(&new.facts, key, typed_value(text, None))?;
        }
        Ok(new)
    }
}

fn ask_for_variables(site: &Site, host: &Classified, new: &mut NewHost) -> Result<()> {
    let values = host
        .scopes
        .first()
        .and_then(|scope| resolve(site, &host.identity, scope).ok());
    for (key, variable) in variables(host) {
        let mut described = Described::new(variable);
        described.default = values
            .as_ref()
            .and_then(|it| it.parameters.get_path(&key_path(key)).cloned())
            .or(described.default);
        let needed = variable.required && described.default.as_ref().is_none_or(|it| it.is_null());
        if !(variable.ask || needed) || new.parameters.get_path(&key_path(key)).is_some() {
            continue;
        }
        while let Some(answer) = ask(&format!("{key} ({described})?"))? {
            let value = typed_value(&answer, Some(variable));
            match variable.violation(&value) {
                _ if answer.is_empty() && needed => eprintln!("{key} is required"),
                _ if answer.is_empty() => break,
                Some(must) => eprintln!("{key} must be {must}"),
                None => {
                    new.parameters = with_value(&new.parameters, key, value)?;
                    break;
                }
            }
        }
    }
    Ok(())
}

/// `None` at the end of the input.
fn ask(question: &str) -> Result<Option<String>> {
    eprint!("{question} ");
    let answer = std::io::stdin().lines().next().transpose()?;
    if answer.is_none() || !std::io::stdin().is_terminal() {
        eprintln!();
    }
    Ok(answer.map(|line| line.trim().to_owned()))
}
