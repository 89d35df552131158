//! A pack whose id is right, as one signed with a stolen key would be.
#![no_main]

use imprint_format::PackId;
use imprint_format::pack::Pack;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let pack = Pack::verify(PackId::of(input), input.to_vec()).unwrap();
    assert!(Pack::decompress(pack.id(), input).is_err());
    assert!(pack.piece().map_or(0, <[u8]>::len) <= input.len());
    let Ok(contents) = pack.contents() else {
        return;
    };
    let paths = contents
        .entries
        .iter()
        .map(|(entry, _)| entry.path.relative().to_owned());
    for path in paths.chain(
        contents
            .scripts
            .iter()
            .map(|(script, _)| format!("{}/{}", script.layer, script.name)),
    ) {
        assert!(
            path.split('/')
                .all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0')),
            "{path:?}"
        );
    }
});
