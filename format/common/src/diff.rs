//! Line-by-line differences between two versions of a file.

use imara_diff::{Algorithm, Diff, InternedInput, Interner};
use std::hash::Hash;
use std::ops::Range;

/// How many unchanged lines are shown around a change.
const CONTEXT: usize = 3;

/// A run of old lines, and the new lines that stand in its place. One of the two may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// `bytes` as text, unless they are binary.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
}

/// Where the two differ, in order. On very different inputs this is right, but may not be the shortest answer.
pub fn hunks<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let mut input = InternedInput {
        before: Vec::new(),
        after: Vec::new(),
        interner: Interner::new(old.len()),
    };
    input.update_before(old.iter());
    input.update_after(new.iter());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let range = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks()
        .map(|hunk| Hunk {
            old: range(hunk.before),
            new: range(hunk.after),
        })
        .collect()
}

/// A unified diff, without the two lines that name the files.
pub fn unified(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut text = String::new();
    for group in hunks(&old, &new).chunk_by(|one, next| next.old.start - one.old.end <= 2 * CONTEXT)
    {
        let Some((first, last)) = group.first().zip(group.last()) else {
            continue;
        };
        let before = first.old.start.min(CONTEXT);
        let after = (old.len() - last.old.end).min(CONTEXT);
        let old_range = position(first.old.start - before..last.old.end + after);
        let new_range = position(first.new.start - before..last.new.end + after);
        text += &format!("@@ -{old_range} +{new_range} @@\n");
        let mut next = first.old.start - before;
        for hunk in group {
            add_lines(&mut text, ' ', &old[next..hunk.old.start]);
            add_lines(&mut text, '-', &old[hunk.old.clone()]);
            add_lines(&mut text, '+', &new[hunk.new.clone()]);
            next = hunk.old.end;
        }
        add_lines(&mut text, ' ', &old[next..next + after]);
    }
    text
}

/// Lines count from 1, and an empty range is named by the line before it.
fn position(range: Range<usize>) -> String {
    match range.len() {
        0 => format!("{},0", range.start),
        1 => range.end.to_string(),
        length => format!("{},{length}", range.start + 1),
    }
}

fn add_lines(text: &mut String, sign: char, lines: &[&str]) {
    for line in lines {
        text.push(sign);
        text.push_str(line);
        if !line.ends_with('\n') {
            text.push_str("\n\\ No newline at end of file\n");
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_diff_is_as_gnu_diff_prints_it() {
        let numbers = |last: &str| (1..=12).map(|it| format!("{it}\n")).collect::<String>() + last;
        for (old, new, expected) in [
            ("a\n", "a\n", ""),
            ("", "a\nb\n", "@@ -0,0 +1,2 @@\n+a\n+b\n"),
            (
                "a\n",
                "a",
                "@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file\n",
            ),
            (
                &*numbers("x\n"),
                &numbers("y\n")[2..],
                "@@ -1,4 +1,3 @@\n-1\n 2\n 3\n 4\n@@ -10,4 +9,4 @@\n 10\n 11\n 12\n-x\n+y\n",
            ),
        ] {
            assert_eq!(super::unified(old, new), expected);
        }
    }
}
