//! The `head` of a mirror, which a host parses before it can trust any of it.
#![no_main]

use imprint_format::head::HeadFile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(file) = HeadFile::parse(input) {
        assert_eq!(HeadFile::parse(&file.to_bytes()).unwrap(), file);
    }
});
