//! How a bundle's content is written in formats 1 and 2.
//!
//! A reader of format 1 ignores fields that it does not know. So a bundle that has one which must
//! not be ignored keeps its scopes under `format2`, and has in their usual place something that
//! such a reader can only refuse. Every other bundle stays in format 1, which any `fetch` can read.

use crate::bundle::{Bundle, Deliveries, Scope, Settings};
use crate::encoding::{from_json, to_json};
use crate::maintenance::Urgent;
use crate::{FormatError, PackId};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// No pack has this id, so a reader that tries to get it fails before it has changed anything.
const IMPOSSIBLE_PACK: PackId = PackId([0; 32]);

#[derive(Deserialize)]
struct Content<'a> {
    fleet: String,
    host: String,
    #[serde(default)]
    os: Option<String>,
    settings: Settings,
    #[serde(borrow)]
    scopes: &'a RawValue,
    #[serde(default, borrow)]
    format2: Option<Format2<'a>>,
}

#[derive(Deserialize)]
struct Format2<'a> {
    #[serde(default)]
    os: Option<String>,
    #[serde(borrow)]
    scopes: &'a RawValue,
}

/// Whether a reader of format 1 would do harm by ignoring a part of `scope`.
fn needs_format_2(scope: &Scope) -> bool {
    !scope.renamed.is_empty()
        || !scope.catalogue.is_empty()
        || scope
            .steps
            .iter()
            .any(|step| step.irreversible || !step.renamed_from.is_empty())
}

/// The first line of a bundle. If the second result is a pack, [`encode_deliveries`] needs it.
pub(crate) fn encode(bundle: &Bundle) -> (String, Option<PackId>) {
    if bundle.settings.maintenance.is_none() && !bundle.scopes.iter().any(needs_format_2) {
        return (to_json(bundle), None);
    }
    let Bundle {
        fleet,
        host,
        os,
        settings,
        scopes,
    } = bundle;
    let piece_of_fetcher = settings.fetchers.values().flatten().next().copied();
    // An old reader must be able to parse the bundle if that offers it an upgrade. If not, it is
    // better that it cannot, since its error then quotes the text.
    let old_scopes = match piece_of_fetcher {
        Some(_) => json!([{"packs": [IMPOSSIBLE_PACK]}]),
        None => json!("this fetch needs an upgrade to read format 2"),
    };
    let content = format!(
        r#"{{"fleet":{},"host":{},"os":"a newer fetch (this one needs an upgrade)","settings":{},"scopes":{old_scopes},"format2":{{"os":{},"scopes":{}}}}}"#,
        to_json(fleet),
        to_json(host),
        to_json(settings),
        to_json(os),
        to_json(scopes),
    );
    (content, piece_of_fetcher)
}

/// The second line of a bundle.
///
/// An old reader takes all of it for deliveries, and has to get through it to find its upgrade. So
/// the mark of an urgent release is a field of the one delivery that no newer reader uses.
pub(crate) fn encode_deliveries(
    deliveries: &Deliveries,
    upgrade: Option<PackId>,
    urgent: Option<Urgent>,
) -> String {
    let with_upgrade = upgrade.map(|piece| add_impossible_pack(deliveries, piece));
    let deliveries = with_upgrade.as_ref().unwrap_or(deliveries);
    let Some(urgent) = urgent else {
        return to_json(deliveries);
    };
    let mut line = json!(deliveries);
    let entry = &mut line[IMPOSSIBLE_PACK.to_string()];
    if entry.is_null() {
        *entry = json!({"link": format!("{IMPOSSIBLE_PACK}:0"), "key": "A".repeat(43)});
    }
    entry["urgent"] = json!(urgent);
    to_json(&line)
}

#[inline]
pub(crate) fn decode_urgent(deliveries: &[u8]) -> Result<Option<Urgent>, FormatError> {
    #[derive(Deserialize)]
    struct Marked {
        urgent: Option<Urgent>,
    }
    let line: BTreeMap<PackId, Marked> = from_json("bundle", deliveries)?;
    Ok(line.get(&IMPOSSIBLE_PACK).and_then(|entry| entry.urgent))
}

/// An old reader refuses a bundle that has no delivery for a pack, before it looks for an upgrade.
fn add_impossible_pack(deliveries: &Deliveries, like: PackId) -> Deliveries {
    let mut all = deliveries.clone();
    all.extend(
        deliveries
            .get(&like)
            .map(|delivery| (IMPOSSIBLE_PACK, delivery.clone())),
    );
    all
}

#[inline]
pub(crate) fn decode(
    content: &[u8],
    deliveries: &[u8],
) -> Result<(Bundle, Deliveries), FormatError> {
    let Content {
        fleet,
        host,
        settings,
        os,
        scopes,
        format2,
    } = from_json("bundle", content)?;
    let Format2 { os, scopes } = format2.unwrap_or(Format2 { os, scopes });
    let scopes = from_json("bundle", scopes.get().as_bytes())?;
    let mut deliveries: Deliveries = from_json("bundle", deliveries)?;
    deliveries.remove(&IMPOSSIBLE_PACK);
    Ok((
        Bundle {
            fleet,
            host,
            os,
            settings,
            scopes,
        },
        deliveries,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a reader of format 1 looks at.
    #[derive(Debug, Deserialize)]
    struct OldBundle {
        scopes: Vec<Scope>,
    }

    fn as_an_old_reader(irreversible: bool, fetcher: &[PackId]) -> serde_json::Result<Vec<Scope>> {
        let work = crate::action::Work::Run(Default::default());
        let step = json!({"name": "a", "layer": "", "stage": crate::action::Stage::PostLoad, "work": work, "digest": crate::Digest::of(b""), "irreversible": irreversible});
        let settings = json!({"poll_every": 1, "poll_splay": 1, "script_timeout": 1, "fetchers": {"x86_64-linux": fetcher}});
        let bundle =
            json!({"fleet": "f", "host": "h", "settings": settings, "scopes": [{"steps": [step]}]});
        let bundle: Bundle = serde_json::from_str(&bundle.to_string()).unwrap();
        let (content, _) = encode(&bundle);
        assert_eq!(decode(content.as_bytes(), b"{}").unwrap().0, bundle);
        serde_json::from_str::<OldBundle>(&content).map(|it| it.scopes)
    }

    #[test]
    fn a_reader_of_format_1_cannot_ignore_a_window() {
        let window = json!({"text": "", "days": 1, "start": 0, "length": 1, "offset": 0});
        let settings = json!({"poll_every": 1, "poll_splay": 1, "script_timeout": 1, "maintenance": {"window": window}});
        let bundle = json!({"fleet": "f", "host": "h", "settings": settings, "scopes": [{}]});
        let bundle: Bundle = serde_json::from_str(&bundle.to_string()).unwrap();
        let (content, _) = encode(&bundle);
        assert_eq!(decode(content.as_bytes(), b"{}").unwrap().0, bundle);
        assert!(serde_json::from_str::<OldBundle>(&content).is_err());
    }

    #[test]
    fn the_mark_of_an_urgent_release_passes_for_a_delivery() {
        let piece = PackId([1; 32]);
        let delivery = json!({"link": format!("{piece}:9"), "key": "A".repeat(43)});
        let deliveries = json!({piece.to_string(): delivery}).to_string();
        let deliveries: Deliveries = serde_json::from_str(&deliveries).unwrap();
        let urgent = Urgent {
            serial: 7,
            bundle: crate::BundleId([2; 32]),
        };
        for upgrade in [None, Some(piece)] {
            for urgent in [None, Some(urgent)] {
                let line = encode_deliveries(&deliveries, upgrade, urgent);
                let old: Deliveries = serde_json::from_str(&line).unwrap();
                assert_eq!(old[&piece], deliveries[&piece]);
                assert_eq!(decode_urgent(line.as_bytes()).unwrap(), urgent);
            }
        }
    }

    #[test]
    fn a_reader_of_format_1_gets_a_bundle_whole_or_not_at_all() {
        assert_eq!(as_an_old_reader(false, &[]).unwrap()[0].steps.len(), 1);
        assert!(
            as_an_old_reader(true, &[])
                .unwrap_err()
                .to_string()
                .contains("needs an upgrade")
        );
        assert_eq!(
            as_an_old_reader(true, &[PackId([1; 32])]).unwrap()[0].packs,
            [IMPOSSIBLE_PACK]
        );
    }
}
