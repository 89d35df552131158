//! The status page: one file that holds its style, its script and its data.

use super::status::FleetStatus;
use anyhow::Result;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// A `live` page asks its server for `status.json` now and then.
pub fn render(status: &FleetStatus<'_>, live: bool) -> Result<String> {
    // In JSON a `<` can only be within a string, and without one nothing can end the element.
    let data = serde_json::to_string(status)?.replace('<', r"\u003c");
    let nonce = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let page = TEMPLATE
        .replace("@NONCE@", &nonce)
        .replace("@LIVE@", &live.to_string());
    // The data goes in last, so that nothing in it is taken for a placeholder.
    Ok(page
        .replace("@STYLE@", STYLE)
        .replace("@SCRIPT@", SCRIPT)
        .replace("@DATA@", &data))
}
