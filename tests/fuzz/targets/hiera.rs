//! Hiera data with `%{interpolation}` and `lookup_options`.
#![no_main]

use std::sync::Arc;

use imprint_data::diagnostic::SourceFile;
use imprint_data::engine::lookup::{DataFile, Level, Lookup, Patterns};
use imprint_data::value::Map;
use imprint_data::yaml::{self, Dialect};
use imprint_fuzz::{SEPARATOR, check_report};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let read = |text: &str| {
        DataFile::new(
            &yaml::parse(&SourceFile::new("data.yaml", text), Dialect::Psych)?,
            Dialect::Psych,
        )
    };
    let level = |text| vec![read(text).map(Arc::new).map_err(check_report).ok()];
    let levels: Vec<Level> = input.split(SEPARATOR).map(level).collect();
    let facts = Map::from_iter([("name", "web1".into()), ("again", "%{facts.again}".into())]);
    let scope = Map::from_iter([("facts", facts.into())]);
    let Ok(mut lookup) = Lookup::new(&levels, &scope, &Patterns::default()).map_err(check_report)
    else {
        return;
    };
    let Ok(parameters) = lookup.all().map_err(check_report) else {
        return;
    };
    for key in parameters.keys() {
        assert!(
            !lookup
                .trace(&[key.to_string()])
                .unwrap()
                .settings
                .is_empty(),
            "no file sets {key}"
        );
    }
});
