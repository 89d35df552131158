use std::io::{BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::error::{Error, Result};
use serde::Serialize;

use super::Context;
use super::view::{self, HostView, Selection};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::text::escaped_lines;
use imprint_data::value::Value;
use imprint_site::Site;
use imprint_site::classify::Classified;

const EXAMPLE: &str = "Examples:
  imprint show web1
  imprint show web1 web:port
  imprint show --all --json
  imprint show --fact environment=prod --fact os.family=Debian ntp::servers";

const OUTPUT_BUFFER_BYTES: usize = 256 << 10;

/// Print a host's roles and parameters
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The host. With `--all` or `--fact` there is none, and this is the KEY
    #[arg(required_unless_present_any = ["all", "fact"])]
    host: Option<String>,
    /// Print only this parameter, such as `web:port`
    #[arg(id = "parameter", value_name = "KEY", conflicts_with_all = ["all", "fact"])]
    key: Option<String>,
    /// Every host: a YAML document or a line of JSON for each
    #[arg(long, conflicts_with = "fact")]
    all: bool,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON in place of YAML
    #[arg(long)]
    json: bool,
    /// The buffer size for the next host's JSON, taken from the last one's, since hosts are much
    /// alike.
    #[arg(skip)]
    usual_length: AtomicUsize,
}

#[derive(Serialize)]
struct HostValue<'a> {
    name: &'a str,
    value: Value,
}

impl Args {
    pub fn run(mut self, context: &Context) -> Result<ExitCode> {
        if self.all || !self.selection.fact.is_empty() {
            self.key = self.host.take();
        }
        let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, std::io::stdout().lock());
        // A script gets a value exactly, and a terminal gets nothing that it would act on.
        let is_terminal = std::io::stdout().is_terminal();
        let mut print = |text: Vec<u8>| match is_terminal {
            true => out.write_all(escaped_lines(&String::from_utf8_lossy(&text)).as_bytes()),
            false => out.write_all(&text),
        };
        if self.all {
            let site = context.open_site()?;
            let make = |host: &Classified, problems: &mut Diagnostics| {
                self.one_of_all(&site, host, problems)
            };
            view::for_each_host(&site, self.selection.environment(), make, |text| {
                print(text?).map_err(Error::of_output)
            })?;
        } else {
            print(self.one(context)?).map_err(Error::of_output)?;
        }
        out.flush().map_err(Error::of_output)?;
        Ok(ExitCode::SUCCESS)
    }

    fn one(&self, context: &Context) -> Result<Vec<u8>> {
        let (site, host) = self.selection.open_host(context, self.host.as_deref())?;
        let view = HostView::reported(&site, &host, self.selection.environment());
        let Some(key) = &self.key else {
            return self.encode(&view?);
        };
        let value = match view {
            Ok(view) => select(&view, key)?,
            Err(problems) => {
                view::imported_parameter(&site, &host, key)
                    .ok_or(problems)?
                    .1
            }
        };
        match value {
            Value::List(_) | Value::Map(_) => self.encode(&value),
            _ if self.json => self.encode(&value),
            // As it is, for `$(imprint show ...)`.
            scalar => {
                let text = scalar.to_string();
                Ok(if text.ends_with('\n') {
                    text
                } else {
                    text + "\n"
                }
                .into())
            }
        }
    }

    fn one_of_all(
        &self,
        site: &Site,
        host: &Classified,
        problems: &mut Diagnostics,
    ) -> Option<Result<Vec<u8>>> {
        let view = HostView::of(site, host, self.selection.environment(), problems)?;
        Some(match &self.key {
            Some(key) => self.encode(&HostValue {
                name: &view.name,
                value: select(&view, key).unwrap_or_default(),
            }),
            None => self.encode(&view),
        })
    }

    fn encode(&self, value: &impl Serialize) -> Result<Vec<u8>> {
        if !self.json {
            let separator = if self.all { "---\n" } else { "" };
            return Ok([
                separator,
                &serde_saphyr::to_string(value).map_err(anyhow::Error::from)?,
            ]
            .concat()
            .into());
        }
        let mut line = Vec::with_capacity(self.usual_length.load(Ordering::Relaxed));
        serde_json::to_writer(&mut line, value)?;
        self.usual_length
            .store(line.len() + line.len() / 8, Ordering::Relaxed);
        line.push(b'\n');
        Ok(line)
    }
}

fn select(view: &HostView, key: &str) -> Result<Value, Diagnostic> {
    let scopes = view.each_scope();
    let path = view::parse_key(key, |path| {
        scopes
            .iter()
            .any(|scope| scope.parameters.get_path(path).is_some())
    });
    let mut values = scopes.iter().map(|scope| scope.parameters.get_path(&path));
    let first = values.next().flatten();
    if values.any(|other| other != first) {
        let problem = Diagnostic::error(format!(
            "`{key}` differs between the environments that share {}",
            view.name
        ));
        return Err(problem.help("pick one with `--environment`"));
    }
    first
        .cloned()
        .ok_or_else(|| view::no_parameter(&view.whole.parameters, &path))
}
