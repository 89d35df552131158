//! Files of the site, and places in them.

use std::collections::BTreeSet;
use std::fmt;

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Diagnostic;
use crate::files::open_regular;

/// The largest file that is read as text: data, declarations and templates.
pub const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// The text of one file. It is freed with the last [`Span`] that points into it.
pub struct SourceFile {
    path: String,
    text: String,
    line_ends: OnceLock<Vec<usize>>,
    /// The starts and ends of secrets that are written in plain text.
    concealed: Mutex<BTreeSet<(usize, usize)>>,
}

impl SourceFile {
    /// `path` is what messages call the file, so it is relative to the site.
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            path: path.into(),
            text: text.into(),
            line_ends: OnceLock::new(),
            concealed: Mutex::default(),
        })
    }

    /// Reads `root/path` as UTF-8, without its byte-order mark.
    pub fn read(root: &Path, path: impl AsRef<Path>) -> Result<Arc<Self>, Diagnostic> {
        let name = path.as_ref().to_string_lossy();
        let refuse = |cause: String| Diagnostic::error(cause).in_file(&*name);
        let mut text = String::with_capacity(1024);
        open_regular(&root.join(&path))
            .and_then(|file| file.take(MAX_SOURCE_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| refuse(format!("cannot read the file: {error}")))?;
        if text.len() as u64 > MAX_SOURCE_BYTES {
            let limit = MAX_SOURCE_BYTES >> 20;
            return Err(refuse(format!(
                "the file is larger than the limit of {limit} MiB"
            )));
        }
        Ok(Self::new(name, text.trim_start_matches('\u{feff}')))
    }

    /// The path that messages show.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text of `range` as it may be shown, with a star for each byte of a secret.
    pub fn quote(&self, range: Range<usize>) -> String {
        let text = self.text.get(range.clone()).unwrap_or_default();
        let mut bytes = text.as_bytes().to_vec();
        for &(start, end) in self.concealed.lock().iter() {
            let within = |at: usize| at.saturating_sub(range.start).min(text.len());
            bytes[within(start)..within(end)].fill(b'*');
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The span of `range`, clamped to the text and widened to whole characters.
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        let end = self
            .text
            .ceil_char_boundary(range.end.clamp(start, self.text.len()));
        Span {
            source: self.clone(),
            start: start as u32,
            end: end as u32,
        }
    }

    /// The whole of a line, counting from 1.
    pub fn line_span(self: &Arc<Self>, line: usize) -> Span {
        let mut lines = self.text.split_inclusive('\n');
        let start: usize = lines
            .by_ref()
            .take(line.saturating_sub(1))
            .map(str::len)
            .sum();
        self.span(start..start + lines.next().map_or(0, |text| text.trim_end().len()))
    }
}

impl fmt::Debug for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)
    }
}

/// A range of bytes in a [`SourceFile`]. It prints as `path:line:column`.
#[derive(Clone)]
pub struct Span {
    source: Arc<SourceFile>,
    start: u32,
    end: u32,
}

impl Span {
    /// The file that it points into.
    pub fn source(&self) -> &Arc<SourceFile> {
        &self.source
    }

    /// The path of its file.
    pub fn path(&self) -> &str {
        &self.source.path
    }

    /// Its bytes within the file.
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The text that it covers.
    pub fn text(&self) -> &str {
        self.source.text.get(self.range()).unwrap_or_default()
    }

    /// Marks it as a secret, for [`SourceFile::quote`].
    pub(crate) fn conceal(&self) {
        let Range { start, end } = self.range();
        self.source.concealed.lock().insert((start, end));
    }

    /// Counts from 1.
    pub fn line(&self) -> usize {
        // The line ends are cached, since every host that reads a secret asks for its line.
        let SourceFile {
            text, line_ends, ..
        } = &*self.source;
        let ends = line_ends.get_or_init(|| text.match_indices('\n').map(|(at, _)| at).collect());
        ends.partition_point(|end| *end < self.start as usize) + 1
    }

    /// `path:line`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.path(), self.line())
    }

    /// Counts characters from 1.
    pub fn column(&self) -> usize {
        self.before()
            .chars()
            .rev()
            .take_while(|&c| c != '\n')
            .count()
            + 1
    }

    /// The first place inside this span that reads `text`, or else the whole span.
    pub(crate) fn narrowed_to(&self, text: &str) -> Span {
        match self.text().find(text) {
            Some(offset) => {
                let start = self.start as usize + offset;
                self.source.span(start..start + text.len())
            }
            None => self.clone(),
        }
    }

    /// This span up to the end of `later`, if that ends on the same line.
    pub fn extended_on_line(&self, later: &Span) -> Span {
        let both = self.start as usize..later.end as usize;
        match self.source.text.get(both) {
            Some(text) if later.start >= self.end && !text.contains('\n') => Span {
                end: later.end,
                ..self.clone()
            },
            _ => self.clone(),
        }
    }

    fn before(&self) -> &str {
        self.source
            .text
            .get(..self.start as usize)
            .unwrap_or_default()
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range() == other.range() && self.path() == other.path()
    }
}

impl Eq for Span {}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.path(), self.line(), self.column())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
