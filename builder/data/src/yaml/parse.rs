//! From the parser's events to a [`YamlNode`], within fixed limits.

use std::sync::Arc;

use foldhash::HashMap;
use granit_parser::{Event, Marker, Options, Parser, StrInput};
use indexmap::IndexMap;

use super::{Dialect, Entry, Kind, Scalar, Tag, YamlNode};
use crate::diagnostic::{Diagnostic, SourceFile, Span};

/// How deeply lists and maps may nest, aliases expanded.
pub(crate) const MAX_DEPTH: usize = 64;
/// How many keys and values a file may hold, aliases expanded.
pub(crate) const MAX_NODES: usize = 1_000_000;
/// How much text a file may hold, aliases expanded.
pub(crate) const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// An empty file gives a null node.
pub fn parse(source: &Arc<SourceFile>, dialect: Dialect) -> Result<YamlNode, Diagnostic> {
    parse_with_warnings(source, dialect).map(|(node, _)| node)
}

/// The warnings are for duplicate keys, in the dialects that allow them.
pub fn parse_with_warnings(
    source: &Arc<SourceFile>,
    dialect: Dialect,
) -> Result<(YamlNode, Vec<Diagnostic>), Diagnostic> {
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    options.emit_comments = false;
    let mut reader = Reader {
        events: Parser::new_from_str_with_options(source.text(), options),
        source,
        dialect,
        anchors: HashMap::default(),
        total: Size::default(),
        warnings: Vec::new(),
    };
    Ok((reader.document()?, reader.warnings))
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    /// For an anchor, its own height; in the running total, the deepest level reached.
    depth: usize,
}

type Entries = IndexMap<Arc<str>, (Entry, Provenance), foldhash::fast::RandomState>;

#[derive(Clone, Copy, PartialEq)]
enum Provenance {
    Written,
    Merged,
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    source: &'a Arc<SourceFile>,
    dialect: Dialect,
    anchors: HashMap<usize, (YamlNode, Size)>,
    total: Size,
    warnings: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<YamlNode, Diagnostic> {
        let mut root: Option<YamlNode> = None;
        loop {
            let (event, span) = self.next()?;
            match event {
                Event::StreamEnd { .. } => break,
                Event::DocumentEnd { .. } if self.dialect == Dialect::Psych => break,
                event if event.is_node() => {
                    let node = self.node(event, span, 0)?;
                    if root.as_ref().is_none_or(YamlNode::is_null) {
                        root = Some(node);
                    } else if !node.is_null() {
                        let error = Diagnostic::error("the file holds more than one YAML document");
                        return Err(error.at(&node.span).help("remove the `---` line above"));
                    }
                }
                _ => {}
            }
        }
        let nothing = || {
            Kind::Scalar(Scalar {
                text: Arc::default(),
                plain: true,
                tag: None,
            })
        };
        Ok(root.unwrap_or_else(|| YamlNode {
            kind: nothing(),
            span: self.source.span(0..0),
        }))
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        let offset = |marker: &Marker| marker.byte_offset().unwrap_or(marker.index());
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((
                event,
                self.source.span(offset(&span.start)..offset(&span.end)),
            )),
            Some(Err(error)) => {
                let start = offset(error.marker());
                let message = format!("invalid YAML: {}", error.info());
                Err(Diagnostic::error(message).at(&self.source.span(start..start + 1)))
            }
            None => Err(Diagnostic::error("invalid YAML: the file ends too early")
                .in_file(self.source.path())),
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<YamlNode, Diagnostic> {
        if let Some(id) = event.alias_id() {
            let Some((node, size)) = self.anchors.get(&id).cloned() else {
                return Err(
                    Diagnostic::error("an alias cannot stand inside its own anchor").at(&span),
                );
            };
            self.count(
                Size {
                    depth: depth + size.depth,
                    ..size
                },
                &span,
            )?;
            return Ok(node);
        }
        let before = self.total;
        self.total.depth = depth;
        let bytes = event.scalar().map_or(0, |(text, _)| text.len());
        self.count(
            Size {
                nodes: 1,
                bytes,
                depth,
            },
            &span,
        )?;
        let tag = event
            .tag()
            .map(|tag| self.tag(tag, &span))
            .transpose()?
            .flatten();
        let node = match &event {
            Event::Scalar { value, style, .. } => {
                // The parser spells an absent value `~`.
                let text = if style.is_omitted() {
                    Arc::default()
                } else {
                    Arc::from(&**value)
                };
                YamlNode {
                    kind: Kind::Scalar(Scalar {
                        text,
                        plain: style.is_plain(),
                        tag,
                    }),
                    span,
                }
            }
            _ if tag.is_some() => {
                return Err(
                    Diagnostic::error("this tag is for a single value, not a list or map")
                        .at(&span),
                );
            }
            Event::SequenceStart { .. } => self.list(&span, depth + 1)?,
            _ => self.map(&span, depth + 1)?,
        };
        if let Some(id) = event.anchor_id() {
            let size = Size {
                nodes: self.total.nodes - before.nodes,
                bytes: self.total.bytes - before.bytes,
                depth: self.total.depth - depth,
            };
            self.anchors.insert(id, (node.clone(), size));
        }
        self.total.depth = self.total.depth.max(before.depth);
        Ok(node)
    }

    fn count(&mut self, size: Size, span: &Span) -> Result<(), Diagnostic> {
        self.total.nodes += size.nodes;
        self.total.bytes += size.bytes;
        self.total.depth = self.total.depth.max(size.depth);
        let excess = if size.depth > MAX_DEPTH {
            format!("lists and maps nest deeper than the limit of {MAX_DEPTH}")
        } else if self.total.nodes > MAX_NODES {
            format!("with its aliases expanded, the file passes the limit of {MAX_NODES} values")
        } else if self.total.bytes > MAX_EXPANDED_BYTES {
            format!(
                "with its aliases expanded, the file passes the limit of {} MiB",
                MAX_EXPANDED_BYTES >> 20
            )
        } else {
            return Ok(());
        };
        Err(Diagnostic::error(excess).at(span))
    }

    fn tag(&self, tag: &granit_parser::Tag, span: &Span) -> Result<Option<Tag>, Diagnostic> {
        let written = tag.original();
        Ok(Some(
            match tag
                .suffix_in_namespace("tag:yaml.org,2002:")
                .as_deref()
                .unwrap_or(&written)
            {
                "!secret" => Tag::Secret,
                "str" => Tag::Str,
                "int" => Tag::Int,
                "float" => Tag::Float,
                "bool" => Tag::Bool,
                "null" => Tag::Null,
                "timestamp" => Tag::Timestamp,
                "binary" => Tag::Binary,
                "map" | "seq" | "merge" | "!" => return Ok(None),
                "!binary" if self.dialect == Dialect::Psych => Tag::Binary,
                "!ruby/object:Puppet::Node::Facts" if self.dialect == Dialect::Psych => {
                    return Ok(None);
                }
                // Psych passes over tags that it does not know.
                other if self.dialect == Dialect::Psych && !other.starts_with("!ruby/") => {
                    return Ok(None);
                }
                _ => {
                    let error = Diagnostic::error(format!("unknown tag `{written}`")).at(span);
                    return Err(error
                        .suggest(&written, ["!secret"])
                        .help("quote text that starts with `!`"));
                }
            },
        ))
    }

    fn list(&mut self, start: &Span, depth: usize) -> Result<YamlNode, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, end) => {
                    return Ok(self.container(Kind::List(items.into()), start, &end));
                }
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn map(&mut self, start: &Span, depth: usize) -> Result<YamlNode, Diagnostic> {
        let mut entries = Entries::default();
        let mut inherited = Entries::default();
        let end = loop {
            let key = match self.next()? {
                (Event::MappingEnd { .. }, end) => break end,
                (event, span) => self.node(event, span, depth)?,
            };
            let (event, span) = self.next()?;
            let value = self.node(event, span, depth)?;
            let Some(scalar) = key.as_scalar() else {
                return Err(key
                    .expected("a key")
                    .help("quote a value that starts with `{` or `[`"));
            };
            if scalar.plain && scalar.tag.is_none() && &*scalar.text == "<<" {
                let into = if self.dialect.merges_in_place() {
                    &mut entries
                } else {
                    &mut inherited
                };
                for other in value.items().iter().rev() {
                    let merged = other.entries()?.iter();
                    into.extend(
                        merged
                            .map(|entry| (entry.name.clone(), (entry.clone(), Provenance::Merged))),
                    );
                }
            } else {
                let name = self.dialect.key(scalar, &key.span)?;
                self.insert(&mut entries, Entry { name, key, value })?;
            }
        };
        if !inherited.is_empty() {
            inherited.extend(entries);
            entries = inherited;
        }
        let entries = entries.into_values().map(|(entry, _)| entry).collect();
        Ok(self.container(Kind::Map(entries), start, &end))
    }

    fn insert(&mut self, entries: &mut Entries, entry: Entry) -> Result<(), Diagnostic> {
        let span = entry.key.span.clone();
        let Some((first, Provenance::Written)) =
            entries.insert(entry.name.clone(), (entry, Provenance::Written))
        else {
            return Ok(());
        };
        let problem = Diagnostic::error(format!("the key `{}` appears twice", first.name))
            .at(&span)
            .also(&first.key.span, "first here");
        if self.dialect == Dialect::Native {
            return Err(problem);
        }
        self.warnings
            .push(problem.into_warning().label("this one is used"));
        Ok(())
    }

    fn container(&self, kind: Kind, start: &Span, end: &Span) -> YamlNode {
        YamlNode {
            kind,
            span: self.source.span(start.range().start..end.range().end),
        }
    }
}
