//! A reclass inventory with exports, `$[queries]` and class mappings.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    imprint_fuzz::resolve_site(
        &[
            "nodes/a.yml",
            "nodes/b.yml",
            "classes/c.yml",
            "reclass-config.yml",
        ],
        input,
    );
});
