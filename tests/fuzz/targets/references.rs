//! YAML layers with `${references}`, under the native rules and reclass's.
#![no_main]

use imprint_data::diagnostic::SourceFile;
use imprint_data::engine::overlay::{Rules, Tree, trace};
use imprint_data::value::Map;
use imprint_data::yaml::{self, Dialect};
use imprint_fuzz::{SEPARATOR, check_report};

libfuzzer_sys::fuzz_target!(|input: &str| {
    for (rules, dialect) in [
        (Rules::NATIVE, Dialect::Native),
        (Rules::RECLASS, Dialect::PyYaml),
    ] {
        let compile = |text: &str| {
            Tree::compile(
                &yaml::parse(&SourceFile::new("layer.yml", text), dialect)?,
                &rules,
            )
        };
        let layers = input
            .split(SEPARATOR)
            .filter_map(|text| compile(text).map_err(check_report).ok());
        let layers: Vec<_> = layers.map(|tree| ("layer".into(), tree)).collect();
        let merged = layers
            .iter()
            .fold(Tree::default(), |merged, (_, layer)| merged.merged(layer));
        let Ok(parameters) = merged
            .resolve(&rules, &Map::default())
            .map_err(check_report)
        else {
            continue;
        };
        for key in parameters.keys() {
            let traced = trace(
                &layers,
                &[key.to_string()],
                &rules,
                &parameters,
                &Map::default(),
            );
            assert!(!traced.settings.is_empty(), "no layer sets {key}");
        }
    }
});
