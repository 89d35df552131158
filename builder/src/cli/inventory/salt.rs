//! Salt's top file: for each environment, the states of each minion.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cli::error::Result;

use super::Feed;
use crate::cli::view;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::value::{Map, Value};
use imprint_site::classify::{Classified, HostScope};

const DEFAULT_ENVIRONMENT: &str = "base";

pub(super) fn top(feed: &Feed) -> Result<Map> {
    let site = feed.context.open_site()?;
    let states = |host: &Classified, problems: &mut Diagnostics| {
        let entry = |scope: &HostScope| {
            let states: Value = scope
                .roles
                .iter()
                .map(|role| role.name.replace("::", "."))
                .collect();
            (
                scope
                    .environment
                    .clone()
                    .unwrap_or_else(|| DEFAULT_ENVIRONMENT.into()),
                (host.identity.name.clone(), states),
            )
        };
        Some(
            view::scopes(host, feed.environment, problems)
                .into_iter()
                .map(entry)
                .collect::<Vec<_>>(),
        )
    };
    let mut top: BTreeMap<Arc<str>, Vec<(Arc<str>, Value)>> = BTreeMap::new();
    view::for_each_host(&site, feed.environment, states, |entries| {
        entries
            .into_iter()
            .for_each(|(environment, minion)| top.entry(environment).or_default().push(minion));
        Ok(())
    })?;
    Ok(top
        .into_iter()
        .map(|(environment, minions)| (environment, Map::from_iter(minions).into()))
        .collect())
}
