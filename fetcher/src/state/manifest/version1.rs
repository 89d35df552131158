//! The manifest that version 0.1.0 wrote. The next commit that changes a record replaces it.

use super::{Appended, Original, Place, Record, Standing};
use crate::os::machine::Machine;
use crate::os::node::{Node, Xattrs};
use crate::state::binary;
use anyhow::Result;
use imprint_format::due::Claim;
use imprint_format::{Digest, HostPath};
use serde::Deserialize;

#[derive(Deserialize)]
struct OldRecord {
    node: Node,
    original: (Node, Xattrs),
    claims: Vec<Claim>,
    alias: Option<HostPath>,
    appended: Option<(Digest, Vec<usize>, bool)>,
    secret: bool,
    keep: bool,
    executable: bool,
    atomic: bool,
    attrs_changed: bool,
    released: bool,
}

pub fn decode(machine: &Machine, bytes: &[u8]) -> Result<Vec<(HostPath, Record)>> {
    // It has no times, but no original is older than the host's enrolment.
    let enrolled = machine.disk.stat(&machine.state_path("instance"))?;
    let time = enrolled
        .and_then(|stat| stat.modified.try_into().ok())
        .unwrap_or_default();
    let rows: Vec<(HostPath, OldRecord)> = binary::decode(bytes)?;
    let convert = |(path, old): (HostPath, OldRecord)| {
        let (node, xattrs) = old.original;
        let is_implied = old.claims.iter().all(|claim| claim.layer.is_empty());
        let record = Record {
            // It missed a change of mode that came with a change of kind.
            attrs_changed: old.attrs_changed
                || !node.is_absent() && node.attrs != old.node.attrs && old.appended.is_none(),
            node: old.node,
            original: Original { node, xattrs, time },
            claims: old.claims,
            alias: old.alias,
            appended: old.appended.map(|(text, own_lines, ended_line)| Appended {
                text,
                place: Place::Unknown { own_lines },
                ended_line,
            }),
            own_text: None,
            written_under: None,
            kept: None,
            secret: old.secret,
            keep: old.keep,
            executable: old.executable,
            atomic: old.atomic,
            grants_access: is_implied && path.file_name() == "authorized_keys",
            standing: if old.released {
                Standing::Released
            } else {
                Standing::Managed
            },
        };
        (path, record)
    };
    Ok(rows.into_iter().map(convert).collect())
}
