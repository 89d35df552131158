//! Comparing today's JSON output with that of an earlier version.

use serde_json::Value;

/// Asserts that `found` has all that `expected` has. Its objects may have gained fields.
#[track_caller]
pub fn assert_includes(found: &Value, expected: &Value, path: &str) {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                assert_includes(&found[name], field, &format!("{path}.{name}"));
            }
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_includes(found, expected, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "at {path}"),
    }
}
