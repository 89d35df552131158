//! The status page: one file that holds its style, its script and its data.

use super::status::FleetStatus;
use anyhow::Result;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Whether a page keeps itself up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PageKind {
    /// A file that shows one moment.
    Snapshot,
    /// It asks its server for `status.json` now and then.
    Live,
}

/// Returns the page as HTML.
pub fn render(status: &FleetStatus<'_>, kind: PageKind) -> Result<String> {
    // In JSON a `<` can only be within a string, and without one nothing can end the element.
    let data = serde_json::to_string(status)?.replace('<', r"\u003c");
    let nonce = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let page = TEMPLATE
        .replace("@NONCE@", &nonce)
        .replace("@LIVE@", &(kind == PageKind::Live).to_string());
    // The data goes in last, so that nothing in it is taken for a placeholder.
    Ok(page
        .replace("@STYLE@", STYLE)
        .replace("@SCRIPT@", SCRIPT)
        .replace("@DATA@", &data))
}
