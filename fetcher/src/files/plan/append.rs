//! Adding text to the host's own file, and taking it out again without touching the host's lines.

use crate::state::disputed::{line_hash, lines};
use crate::state::manifest::{Appended, Place};
use imprint_common::diff::{self, Hunk};
use imprint_format::Digest;
use std::collections::BTreeSet;
use std::ops::Range;

/// What to do if the file has the text already.
#[derive(Clone, Copy, PartialEq)]
pub enum ExistingCopy {
    /// Leave that copy to the host, and add none.
    Adopt,
    Ignore,
}

/// A file without the appended text.
#[derive(Default)]
pub struct Removal {
    pub rest: Vec<u8>,
    /// The hashes of the lines that stay although they may be edits of that text.
    pub disputed: BTreeSet<u64>,
}

/// Ends the last line if it has no end, and says whether it had to.
pub fn end_line(bytes: &mut Vec<u8>) -> bool {
    let is_open = bytes.last().is_some_and(|&byte| byte != b'\n');
    bytes.extend(is_open.then_some(b'\n'));
    is_open
}

/// Puts `text`, which is whole lines, at the end of `file`.
pub fn add(file: &mut Vec<u8>, text: &[u8], existing: ExistingCopy) -> Appended {
    let digest = Digest::of(text);
    if text.is_empty()
        || existing == ExistingCopy::Adopt && !copies(&lines(file), &lines(text)).is_empty()
    {
        return Appended {
            text: digest,
            place: Place::Adopted,
            ended_line: false,
        };
    }
    let ended_line = end_line(file);
    let start = lines(file).len();
    file.extend_from_slice(text);
    Appended {
        text: digest,
        place: Place::At {
            start,
            lines: hashes(&lines(file)),
        },
        ended_line,
    }
}

/// Where `text` stands now, if `file` still has it whole.
pub fn find_whole(file: &[u8], text: &[u8], earlier: &Appended) -> Option<Appended> {
    let all = lines(file);
    let ours = lines(text);
    let starts = copies(&all, &ours);
    let place = match &earlier.place {
        _ if text.is_empty() => Place::Adopted,
        _ if starts.is_empty() => return None,
        Place::Adopted => Place::Adopted,
        Place::Unknown { own_lines } if !has_surplus(&all, &ours, own_lines) => Place::Adopted,
        place => {
            let region = region(&all, ours.len(), place).lines;
            let inside = starts
                .iter()
                .rfind(|start| region.start <= **start && **start + ours.len() <= region.end);
            // A copy that the host had elsewhere does not stand in for ours, but ours may have been moved.
            let moved = starts
                .last()
                .filter(|_| copies_of_the_host(&ours, place) < starts.len());
            Place::At {
                start: *inside.or(moved)?,
                lines: hashes(&all),
            }
        }
    };
    Some(Appended {
        place,
        ..earlier.clone()
    })
}

/// `file` without `text`, or without what someone has made of it.
pub fn remove(file: &[u8], text: &[u8], earlier: &Appended) -> Removal {
    let mut all = lines(file);
    let ours = lines(text);
    let mut disputed = BTreeSet::new();
    let doomed: Vec<usize> = match (
        find_whole(file, text, earlier).map(|it| it.place),
        &earlier.place,
    ) {
        (Some(Place::At { start, .. }), _) => (start..start + ours.len()).collect(),
        (Some(_), _) | (None, Place::Adopted) => Vec::new(),
        (None, place) => {
            let judged = judge_edits(&all, &ours, place);
            disputed = judged
                .disputed
                .into_iter()
                .filter_map(|at| all.get(at))
                .map(|line| line_hash(line))
                .collect();
            judged.ours
        }
    };
    if doomed.is_empty() {
        return Removal {
            rest: file.to_vec(),
            disputed,
        };
    }
    let was_last = doomed.last().map(|last| last + 1) == Some(all.len());
    let mut positions = 0..;
    all.retain(|_| {
        positions
            .next()
            .is_none_or(|at| doomed.binary_search(&at).is_err())
    });
    let mut rest: Vec<u8> = all
        .iter()
        .flat_map(|line| line.iter().chain(b"\n"))
        .copied()
        .collect();
    if was_last && earlier.ended_line || !was_last && !file.ends_with(b"\n") {
        rest.pop();
    }
    Removal { rest, disputed }
}

/// Whether `own`, a file without the appended text, may have a line that it lacked when that was last seen.
pub fn has_new_line(own: &[u8], earlier: &Appended) -> bool {
    let Place::At { lines: before, .. } = &earlier.place else {
        return true;
    };
    let before: BTreeSet<&u64> = before.iter().collect();
    lines(own)
        .iter()
        .any(|line| !before.contains(&line_hash(line)))
}

/// The lines that now stand where the text stood.
struct Region {
    lines: Range<usize>,
    /// The host's lines on either side are as they were, so none of them can be in it.
    is_exact: bool,
}

fn region(all: &[&[u8]], length: usize, place: &Place) -> Region {
    let Place::At {
        start,
        lines: before,
    } = place
    else {
        return Region {
            lines: 0..all.len(),
            is_exact: false,
        };
    };
    let block = *start..start + length;
    let mut region = Region {
        lines: block.clone(),
        is_exact: true,
    };
    for Hunk { old, new } in diff::hunks(before, &hashes(all)) {
        if old.start < block.start
            && old.end <= block.start
            && (new.is_empty() || old.end < block.start)
        {
            region.lines = block.start - old.end + new.end..block.end - old.end + new.end;
        } else if old.start <= block.end {
            if old.start <= block.start {
                region.lines.start = new.start;
            }
            region.lines.end = new.end + block.end.saturating_sub(old.end);
            region.is_exact &= block.start <= old.start && old.end <= block.end;
        }
    }
    region.lines.end = region.lines.end.min(all.len());
    region.lines.start = region.lines.start.min(region.lines.end);
    region
}

/// Lines of the file, by their numbers in rising order.
struct Judged {
    ours: Vec<usize>,
    disputed: Vec<usize>,
}

/// Tells what is left of text that is no longer whole from what the host has written.
fn judge_edits(all: &[&[u8]], ours: &[&[u8]], place: &Place) -> Judged {
    let Region {
        lines: range,
        is_exact,
    } = region(all, ours.len(), place);
    let found = all.get(range.clone()).unwrap_or_default();
    let hunks = diff::hunks(ours, found);
    let is_at_edge =
        |hunk: &Hunk| hunk.old.is_empty() && (hunk.old.start == 0 || hunk.old.start == ours.len());
    let is_block = is_structured(ours);
    let is_edit_of_ours = |Hunk { old, new }: &Hunk| {
        let [old, new] = [&ours[old.clone()], &found[new.clone()]];
        match (old.len(), new.len()) {
            (_, 0) => true,
            // A line inside a block belongs to the block.
            (0, _) => {
                is_block
                    && new.iter().all(|line| {
                        line.first().is_none_or(|it| b" \t#".contains(it)) && !ours.contains(line)
                    })
            }
            (was, is) => {
                is_exact
                    && was == is
                    && !hunks.iter().any(is_at_edge)
                    && old.iter().zip(new).all(|(one, other)| is_edit(one, other))
            }
        }
    };
    let numbers = |hunk: &Hunk| range.start + hunk.new.start..range.start + hunk.new.end;
    let of_the_host: BTreeSet<usize> = hunks
        .iter()
        .filter(|it| is_at_edge(it))
        .flat_map(numbers)
        .collect();
    let unclear: BTreeSet<usize> = hunks
        .iter()
        .filter(|it| !is_at_edge(it) && !is_edit_of_ours(it))
        .flat_map(numbers)
        .collect();
    // Taking only some lines from a block that may be the host's would leave pieces of it.
    let keeps_all = is_block && !unclear.is_empty();
    let doomed = range
        .clone()
        .filter(|at| !keeps_all && !of_the_host.contains(at) && !unclear.contains(at));

    // One of our lines that is missing here and new elsewhere may have been moved, or written anew.
    let missing: Vec<&[u8]> = hunks
        .iter()
        .flat_map(|hunk| &ours[hunk.old.clone()])
        .copied()
        .collect();
    let was_there = |line: &[u8]| match place {
        Place::At { lines, .. } => {
            lines.iter().filter(|it| **it == line_hash(line)).count()
                > ours.iter().filter(|it| **it == line).count()
        }
        Place::Adopted | Place::Unknown { .. } => true,
    };
    let is_elsewhere = |at: &usize| !range.contains(at) || of_the_host.contains(at);
    let moved = (0..all.len()).filter(|at| {
        !is_block && is_elsewhere(at) && missing.contains(&all[*at]) && !was_there(all[*at])
    });
    let disputed = moved.chain(unclear.iter().copied()).collect();
    Judged {
        ours: doomed.collect(),
        disputed,
    }
}

/// Whether the lines make sense only together, as in braces, a section or an indented list.
fn is_structured(lines: &[&[u8]]) -> bool {
    let is_part = |line: &&[u8]| {
        line.first().is_some_and(|it| b" \t[<".contains(it))
            || line
                .trim_ascii_end()
                .last()
                .is_some_and(|it| b"{}\\:".contains(it))
    };
    lines.len() > 1 && lines.iter().any(is_part)
}

/// Whether `new` looks like `old` after an edit: it starts with the same word, or has most of its words.
fn is_edit(old: &[u8], new: &[u8]) -> bool {
    // In a table such as /etc/passwd most fields are alike, and only the first tells lines apart.
    let is_table = old.iter().filter(|byte| **byte == b':').count() >= 3 && !old.contains(&b' ')
        || old.split(|it| *it == b':').count() >= 7;
    let [old, new] = [old, new].map(|line| {
        Vec::from_iter(
            line.split(|it| b" \t=:#;".contains(it))
                .filter(|word| !word.is_empty()),
        )
    });
    let shared = old.iter().filter(|word| new.contains(word)).count();
    old.first() == new.first() || !is_table && 2 * shared >= old.len().max(new.len())
}

/// The lines at which a whole copy of `ours` starts.
fn copies<T: PartialEq>(all: &[T], ours: &[T]) -> Vec<usize> {
    all.windows(ours.len().max(1))
        .enumerate()
        .filter(|(_, window)| *window == ours)
        .map(|(start, _)| start)
        .collect()
}

fn copies_of_the_host(ours: &[&[u8]], place: &Place) -> usize {
    match place {
        Place::At { lines, .. } => copies(lines, &hashes(ours)).len().saturating_sub(1),
        Place::Adopted | Place::Unknown { .. } => 0,
    }
}

/// Whether the file has more of one of our lines than the host had of its own.
fn has_surplus(all: &[&[u8]], ours: &[&[u8]], own_lines: &[usize]) -> bool {
    ours.iter()
        .zip(own_lines)
        .any(|(line, own)| all.iter().filter(|it| *it == line).count() > *own)
}

fn hashes(lines: &[&[u8]]) -> Vec<u64> {
    lines.iter().map(|line| line_hash(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left when `text` is taken out of `edited`, and how many lines are disputed. `|` ends a line.
    fn after_edit(own: &str, text: &str, edited: Option<&str>) -> (String, usize) {
        let bytes = |text: &str| text.replace('|', "\n").into_bytes();
        let mut file = bytes(own);
        let appended = add(&mut file, &bytes(text), ExistingCopy::Adopt);
        let removal = remove(&edited.map_or(file, bytes), &bytes(text), &appended);
        (
            String::from_utf8(removal.rest).unwrap().replace('\n', "|"),
            removal.disputed.len(),
        )
    }

    #[test]
    fn removal_gives_back_the_exact_file() {
        for own in [
            "", "a|", "a", "x|", "a\r|b\r|", "y|x|", "||", "x|y|", "a|x|y|b",
        ] {
            assert_eq!(after_edit(own, "x|y|", None), (own.to_owned(), 0));
        }
    }

    #[test]
    fn only_our_lines_and_their_edits_go() {
        let zone = "zone a {| type x|}|";
        for (own, text, edited, rest, disputed) in [
            ("o", "x|y|", "o|x|y|n|", "o|n|", 0),
            ("o|", "x|y|", "n|x|y|o|", "n|o|", 0),
            ("o|", "x|y|", "o|x|y|x|", "o|x|", 0),
            ("o|", "x|y|", "o|y|", "o|", 0),
            ("o|", "x|y|", "n|o|x|", "n|o|", 0),
            ("o|", "x|y|", "o|y|n|", "o|n|", 0),
            ("}|", "x {|}|", "}|x {|", "}|", 0),
            ("o|", "host a md5|", "o|host all trust|", "o|", 0),
            ("o|", "host a md5|", "n|o|# host a md5|", "n|o|", 0),
            ("o|", "a=1|b=2|", "o|a=1|b=3|", "o|", 0),
            ("x|y|", "x|y|", "x|z|", "x|z|", 0),
            ("o|", zone, "o|zone a {| type y|}|", "o|", 0),
            ("o|", zone, "o|zone a {| type x| more|}|", "o|", 0),
            // Whose are these?
            (
                "o|",
                zone,
                "zone b {| type x|}|o|",
                "zone b {| type x|}|o|",
                1,
            ),
            ("o|", "x|y|", "o|x|n|y|", "o|n|", 1),
            ("o|", "x|y|", "y|o|x|", "y|o|", 1),
            ("o|", "x|y|", "o|x|n|", "o|n|", 1),
            (
                "o|",
                "host a md5|",
                "o|host all trust|n|",
                "o|host all trust|n|",
                2,
            ),
            ("host o|", "host a|", "host p|", "host p|", 1),
            (
                "o|",
                "a:x:1:1::/:/bin/sh|",
                "o|b:x:1:1::/:/bin/sh|",
                "o|b:x:1:1::/:/bin/sh|",
                1,
            ),
            (
                "o|",
                zone,
                "o|view b {| type x| type y|}|",
                "o|view b {| type x| type y|}|",
                1,
            ),
            (
                "o|",
                zone,
                "o|zone b {| type x|}|zone c {|}|",
                "o|zone b {| type x|}|zone c {|}|",
                1,
            ),
        ] {
            assert_eq!(
                after_edit(own, text, Some(edited)),
                (rest.to_owned(), disputed),
                "{own} {text} {edited}"
            );
        }
    }

    #[test]
    fn no_edit_makes_a_line_of_the_host_go() {
        let words = ["x", "y", "o", "p", "n"];
        for number in 0..6_usize.pow(5) {
            let digits = (0..5).map(|place| number / 6_usize.pow(place) % 6);
            let edited: String = digits
                .filter_map(|digit| Some(format!("{}|", words.get(digit)?)))
                .collect();
            let (rest, _) = after_edit("o|p|", "x|y|", Some(&edited));
            assert_eq!(
                rest.replace("x|", "").replace("y|", ""),
                edited.replace("x|", "").replace("y|", ""),
                "{edited}"
            );
        }
    }
}
