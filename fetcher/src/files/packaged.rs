//! Noticing that a package has shipped a newer version of a managed file. That is then what the
//! host gets when the path is let go.

use super::observed::ObservedPath;
use crate::os::disk::{Disk, Stat};
use crate::os::node::{Node, Xattrs};
use crate::os::sys;
use crate::state::manifest::{Original, Record};
use crate::state::store::{Content, Origin};
use anyhow::Result;

/// A package manager that will not overwrite a changed configuration file leaves its own beside it.
const ENDINGS_OF_NEWER_FILES: [&str; 3] = [".dpkg-dist", ".ucf-dist", ".rpmnew"];

/// Says whether a file, as it has been found, is exactly what an installed package ships.
pub type IsAsShipped<'a> = Box<dyn Fn(&str, &Stat) -> bool + 'a>;

/// A package's file, as the new original of a path.
pub struct Shipped {
    pub original: Original,
    pub content: Content,
}

pub fn look(
    disk: &Disk,
    live: &ObservedPath,
    is_as_shipped: &IsAsShipped,
) -> Result<Option<Shipped>> {
    let Some(record) = live
        .record
        .filter(|record| record.is_managed() && !record.grants_access)
    else {
        return Ok(None);
    };
    let path = live.path.as_str();
    // Any other file the package manager simply overwrites, which looks like a local edit.
    if live.node.digest().is_some()
        && live.node.body != record.node.body
        && record.appended.is_none()
        && let Some(stat) = disk.stat(path)?.filter(|stat| is_as_shipped(path, stat))
    {
        return shipped(disk, path, &stat, live.node.clone(), disk.xattrs(path)?).map(Some);
    }
    if live.want.is_some() || live.is_exclusive || record.original.node.is_directory() {
        return Ok(None);
    }
    for ending in ENDINGS_OF_NEWER_FILES {
        let sibling = format!("{path}{ending}");
        let is_newer =
            |stat: &Stat| stat.is_file() && stat.changed >= i128::from(record.original.time);
        // A name that is too long to have the ending has no such file. Nor does an ordinary user make one.
        let Some(stat) = disk
            .stat(&sibling)
            .ok()
            .flatten()
            .filter(|stat| is_newer(stat) && stat.attrs.uid == disk.own(0).uid)
        else {
            continue;
        };
        let (node, xattrs) = with_the_hosts_attrs(disk.node(&sibling, &stat, None)?, record);
        return shipped(disk, &sibling, &stat, node, xattrs).map(Some);
    }
    Ok(None)
}

/// A package manager keeps the owner and mode of a configuration file, and so does this.
fn with_the_hosts_attrs(node: Node, record: &Record) -> (Node, Xattrs) {
    match record.original.node.digest() {
        Some(_) => (
            Node {
                attrs: record.original.node.attrs,
                ..node
            },
            record.original.xattrs.clone(),
        ),
        None => (node, Xattrs::new()),
    }
}

fn shipped(disk: &Disk, path: &str, stat: &Stat, node: Node, xattrs: Xattrs) -> Result<Shipped> {
    let digest = node.digest().map_or_else(|| disk.digest(path), Ok)?;
    let content = Content {
        digest,
        size: stat.size,
        origin: Origin::Live(path.parse()?),
    };
    Ok(Shipped {
        original: Original {
            node,
            xattrs,
            time: sys::file_clock().try_into()?,
        },
        content,
    })
}
