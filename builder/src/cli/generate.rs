use super::error::Result;
use super::{Cli, Context, output};
use clap::CommandFactory;
use imprint_site::declare::LayerFile;
use imprint_site::settings::Settings;
use std::process::ExitCode;

/// Print a JSON Schema for a site's files, which gives editors completion
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imprint schema layer > layer.schema.json")]
pub struct Schema {
    /// Which kind of file
    #[arg(value_enum, default_value_t = File::Layer)]
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// A host, role or other layer
    Layer,
    /// imprint.yml
    Settings,
}

impl Schema {
    pub fn run(self, _: &Context) -> Result<ExitCode> {
        let mut settings = schemars::generate::SchemaSettings::draft07();
        settings
            .transforms
            .push(Box::new(schemars::transform::RecursiveTransform(
                allow_shorthands,
            )));
        let generator = settings.into_generator();
        let schema = match self.file {
            File::Layer => generator.into_root_schema_for::<LayerFile>(),
            File::Settings => generator.into_root_schema_for::<Settings>(),
        };
        output::json(&schema).map(|()| ExitCode::SUCCESS)
    }
}

/// One item may stand for a list of it, nothing for an empty list or map, and a number for its
/// text.
fn allow_shorthands(schema: &mut schemars::Schema) {
    let Some(types) = schema
        .get("type")
        .filter(|_| schema.get("enum").is_none() && schema.get("pattern").is_none())
    else {
        return;
    };
    let mut types: Vec<String> = types
        .as_array()
        .map_or(std::slice::from_ref(types), Vec::as_slice)
        .iter()
        .filter_map(|it| Some(it.as_str()?.into()))
        .collect();
    for (stated, also) in [
        ("array", "string"),
        ("array", "null"),
        ("object", "null"),
        ("string", "number"),
    ] {
        if types.iter().any(|it| it == stated) && !types.iter().any(|it| it == also) {
            types.push(also.into());
        }
    }
    schema.insert("type".into(), types.into());
}

/// Print a script that makes a shell complete imprint's commands
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  imprint completions bash > ~/.local/share/bash-completion/completions/imprint"
)]
pub struct Completions {
    /// The shell that is to read the script
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, _: &Context) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "imprint", &mut script);
        anstream::print!("{}", String::from_utf8_lossy(&script));
        Ok(ExitCode::SUCCESS)
    }
}
