//! The `a:b:c` notation for a place in nested maps.

/// Splits at each lone colon. `ntp::servers` is one key, and `\:` is a colon inside a key.
pub fn key_path(text: &str) -> Vec<String> {
    let mut keys = Vec::new();
    let mut key = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.next_if_eq(&':').is_some() => key.push(':'),
            ':' if characters.next_if_eq(&':').is_some() => key.push_str("::"),
            ':' => keys.push(std::mem::take(&mut key)),
            other => key.push(other),
        }
    }
    keys.push(key);
    keys
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_lone_colons_split() {
        assert_eq!(
            super::key_path(r"ntp::servers:0:a\:b"),
            ["ntp::servers", "0", "a:b"]
        );
    }
}
