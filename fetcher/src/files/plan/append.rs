//! Adding text to the host's own file, and taking it out again.

use crate::state::manifest::Appended;
use imprint_format::Digest;
use std::collections::HashMap;

/// Ends the last line if it has no end, and says whether it had to.
pub fn end_line(bytes: &mut Vec<u8>) -> bool {
    let is_open = bytes.last().is_some_and(|&byte| byte != b'\n');
    bytes.extend(is_open.then_some(b'\n'));
    is_open
}

/// What to do if the file has the text already.
#[derive(Clone, Copy, PartialEq)]
pub enum ExistingCopy {
    /// Leave that copy to the host, and add none.
    Adopt,
    Ignore,
}

/// Puts `text`, which is whole lines, at the end of `file`.
pub fn add(file: &mut Vec<u8>, text: &[u8], existing: ExistingCopy) -> Appended {
    let counts = count_lines(file);
    let own_lines = lines(text)
        .iter()
        .map(|line| counts.get(line).copied().unwrap_or(0))
        .collect();
    let mut appended = Appended {
        text: Digest::of(text),
        own_lines,
        ended_line: false,
    };
    if !(text.is_empty() || existing == ExistingCopy::Adopt && holds(file, text)) {
        appended.ended_line = end_line(file);
        file.extend_from_slice(text);
    }
    appended
}

pub fn holds(file: &[u8], text: &[u8]) -> bool {
    text.is_empty() || find(&lines(file), &lines(text)).is_some()
}

/// `file` without `text`. If someone has edited within the text, what is left of it goes line by
/// line, but never so that the host has fewer of a line than it had of its own.
pub fn remove(file: &[u8], text: &[u8], appended: &Appended) -> Vec<u8> {
    let mut all = lines(file);
    let ours = lines(text);
    let mut surplus = count_lines(file);
    let own: HashMap<_, _> = ours.iter().zip(&appended.own_lines).collect();
    let added = count_lines(text);
    surplus.retain(|line, count| {
        *count = own.get(line).map_or(0, |own| {
            count
                .saturating_sub(**own)
                .min(added.get(line).copied().unwrap_or(0))
        });
        *count > 0
    });
    let mut was_last = false;
    match find(&all, &ours) {
        _ if surplus.is_empty() => return file.to_vec(),
        Some(start) => {
            all.drain(start..start + ours.len());
            was_last = start == all.len();
        }
        None => {
            all.reverse();
            all.retain(|line| {
                surplus
                    .get_mut(line)
                    .filter(|count| **count > 0)
                    .map(|count| *count -= 1)
                    .is_none()
            });
            all.reverse();
        }
    }
    let mut rest: Vec<u8> = all
        .iter()
        .flat_map(|line| line.iter().chain(b"\n"))
        .copied()
        .collect();
    if was_last && appended.ended_line || !was_last && !file.ends_with(b"\n") {
        rest.pop();
    }
    rest
}

/// Without their ends.
fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes
        .split_inclusive(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
        .collect()
}

fn count_lines(bytes: &[u8]) -> HashMap<&[u8], usize> {
    let mut counts = HashMap::new();
    lines(bytes)
        .into_iter()
        .for_each(|line| *counts.entry(line).or_default() += 1);
    counts
}

fn find(all: &[&[u8]], block: &[&[u8]]) -> Option<usize> {
    all.windows(block.len().max(1))
        .rposition(|window| window == block)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_edit(own: &str, text: &str, edit: impl Fn(String) -> String) -> String {
        let mut file = own.as_bytes().to_vec();
        let appended = add(&mut file, text.as_bytes(), ExistingCopy::Adopt);
        let edited = edit(String::from_utf8(file).unwrap());
        String::from_utf8(remove(edited.as_bytes(), text.as_bytes(), &appended)).unwrap()
    }

    #[test]
    fn removal_gives_back_the_exact_file() {
        for own in [
            "",
            "a\n",
            "a",
            "x\n",
            "a\r\nb\r\n",
            "y\nx\n",
            "\n\n",
            "x\ny\n",
            "a\nx\ny\nb",
        ] {
            assert_eq!(after_edit(own, "x\ny\n", |file| file), own);
        }
    }

    #[test]
    fn lines_that_others_added_stay() {
        assert_eq!(after_edit("a", "x\ny\n", |file| file + "b\n"), "a\nb\n");
        assert_eq!(
            after_edit("a\n", "x\ny\n", |file| file.replace("x\n", "x\nb\n")),
            "a\nb\n"
        );
    }

    #[test]
    fn a_line_of_the_host_stays_when_ours_was_deleted() {
        assert_eq!(
            after_edit("}\n", "x\n}\n", |file| file.replace("x\n}\n", "x\n")),
            "}\n"
        );
    }
}
