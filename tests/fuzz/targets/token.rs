//! A host's token, and the JSON inside one, which its checksum would otherwise shield from the fuzzer.
#![no_main]

use imprint_format::token::Token;

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Some(token) = Token::parse(input)
        .ok()
        .or_else(|| serde_json::from_str(input).ok())
    {
        assert_eq!(Token::parse(&token.encode()).unwrap(), token);
    }
});
