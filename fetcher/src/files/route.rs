//! Which links lie on the way to a managed path.
//!
//! A link of the host counts even while imprint has something else in its place, since it comes
//! back when that is let go. So where a path leads does not depend on what was declared earlier.

use super::plan::Restore;
use crate::os::links::{Link, Rule, Usage};
use crate::os::node::Body;
use crate::state::manifest::Manifest;
use imprint_format::path::is_within;
use std::collections::HashSet;

pub struct Route<'a> {
    pub manifest: &'a Manifest,
    pub restore: Option<&'a Restore>,
    /// The paths that are declared as something which replaces a link, as the site spells them.
    pub replacing: HashSet<&'a str>,
}

impl Route<'_> {
    pub fn rule(&self, path: &str, usage: Usage) -> Rule {
        if self
            .restore
            .is_some_and(|it| it.snapshot.replaced_links.contains(path))
        {
            return Rule::Stop;
        }
        let Some(record) = self.manifest.get(path).filter(|record| record.is_managed()) else {
            return Rule::AsFound;
        };
        let stays = record.keep
            || self
                .replacing
                .contains(record.alias.as_ref().map_or(path, |alias| alias.as_str()));
        match &record.original.node.body {
            Body::Symlink(target) if !stays => {
                let link = Link {
                    target: target.clone(),
                    owner: record.original.node.attrs.uid,
                };
                match usage {
                    _ if self.was_followed(path) => Rule::Follow(link),
                    Usage::File => Rule::Follow(link),
                    // It may hold data by now.
                    Usage::Folder if record.node.is_directory() && self.restore.is_none() => {
                        Rule::Stop
                    }
                    Usage::Folder => Rule::FollowToFolder(link),
                }
            }
            _ if stays || matches!(record.node.body, Body::Symlink(_)) => Rule::Stop,
            _ => Rule::AsFound,
        }
    }

    /// Whether the generation that the host goes back to had a path that led through `link`.
    pub fn was_followed(&self, link: &str) -> bool {
        self.restore.is_some_and(|it| {
            it.snapshot
                .through_links
                .iter()
                .any(|path| is_within(path.as_str(), link))
        })
    }
}
