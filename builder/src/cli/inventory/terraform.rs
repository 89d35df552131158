//! The protocol of Terraform's `external` data source, which has only flat maps of strings.

use std::collections::BTreeMap;

use crate::cli::error::{Result, ensure};
use anyhow::{Context, anyhow};

use super::Feed;
use crate::cli::view::Fact;
use imprint_data::value::{Map, Value};

pub(super) fn answer(feed: &Feed) -> Result<Map> {
    let mut query: BTreeMap<String, String> = serde_json::from_reader(std::io::stdin().lock())
        .context("standard input must be a JSON object of strings, such as {\"host\": \"web1\"}")?;
    let name = query.remove("host");
    let environment = query
        .get("environment")
        .map(String::as_str)
        .or(feed.environment);
    let is_known = |key: &String| key == "environment";
    ensure!(
        name.is_some() || !query.is_empty(),
        "the query needs a `host`, or facts to look up by"
    );
    ensure!(
        name.is_none() || query.keys().all(is_known),
        "a query with a `host` takes only an `environment` beside it"
    );
    let facts = query.iter().map(|(key, value)| {
        format!("{key}={value}")
            .parse()
            .map_err(|why: &str| anyhow!(why))
    });
    let host = Feed {
        environment,
        ..*feed
    }
    .host(
        name.as_deref(),
        &facts.collect::<anyhow::Result<Vec<Fact>>>()?,
    )?;
    let mut flat = vec![
        ("host:name".to_owned(), host.name.into()),
        (
            "host:environment".to_owned(),
            host.whole.environment.unwrap_or_default().into(),
        ),
        (
            "host:roles".to_owned(),
            Value::from_iter(host.whole.roles).to_string().into(),
        ),
    ];
    flatten(&host.whole.parameters, "", &mut flat);
    Ok(flat.into_iter().collect())
}

/// A list or map is given as JSON for `jsondecode`, and a map also key by key.
fn flatten(map: &Map, above: &str, flat: &mut Vec<(String, Value)>) {
    for (key, value) in map.iter() {
        let text = if value.is_null() {
            String::new()
        } else {
            value.to_string()
        };
        flat.push((format!("{above}{key}"), text.into()));
        if let Value::Map(inner) = value {
            flatten(inner, &format!("{above}{key}:"), flat);
        }
    }
}
