//! From YAML text to the raw tree, with anchors and merge keys resolved.

use super::{MapEntry, Place, Result, SourceText, Value, YamlNode};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const MAX_DEPTH: usize = 32;
/// Values and text in all, with each alias counted as the whole of what it stands for.
const MAX_WEIGHT: usize = 4 << 20;

pub fn parse(source: SourceText) -> Result<YamlNode> {
    let source = Arc::new(source);
    refuse_pasted_characters(&source)?;
    let parser = Parser::new_from_str(&source.text);
    let mut reader = Reader { parser, source: &source, anchors: HashMap::new(), weight: 0, deepest: 0 };
    let mut root: Option<YamlNode> = None;
    loop {
        let (event, place) = reader.next()?;
        match event {
            Event::StreamEnd => return Ok(root.unwrap_or_else(|| YamlNode::new(Value::Null, &place))),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => match reader.node(event, place, 0)? {
                node if node.is_null() => {}
                node if root.is_none() => root = Some(node),
                node => return Err(node.fault("a second YAML document", "keep one matrix in a file")),
            },
        }
    }
}

/// Word processors and web pages swap in characters that look like YAML's own but are plain text to it.
fn refuse_pasted_characters(source: &Arc<SourceText>) -> Result<()> {
    for (index, line) in source.text.lines().enumerate() {
        let mut previous = ' ';
        let mut quote = None;
        for (column, character) in line.chars().enumerate() {
            let starts_word = matches!(previous, ' ' | ':' | '[' | '{' | ',' | '-');
            let lookalike = match character {
                _ if quote.is_some() => {
                    quote = quote.filter(|quote| *quote != character);
                    None
                }
                '"' | '\'' if starts_word => {
                    quote = Some(character);
                    None
                }
                '#' if previous == ' ' => break,
                '`' if column == 0 && line.starts_with("```") => {
                    Some(("a Markdown code fence", "delete this line and its twin"))
                }
                '\u{a0}' if starts_word => Some(("a non-breaking space", "type an ordinary space")),
                '“' | '‘' if starts_word => Some(("a curly quote", "type a straight quote")),
                '\u{200b}' | '\u{feff}' => Some(("an invisible character", "delete it")),
                _ => None,
            };
            if let Some((what, fix)) = lookalike {
                return Err(
                    Place { source: source.clone(), line: index + 1, column: column + 1 }.fault(what, fix)
                );
            }
            previous = character;
        }
    }
    Ok(())
}

struct Anchor {
    node: YamlNode,
    weight: usize,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    source: &'a Arc<SourceText>,
    anchors: HashMap<usize, Anchor>,
    weight: usize,
    /// The greatest depth reached within the node being read.
    deepest: usize,
}

impl<'a> Reader<'a> {
    fn place(&self, marker: &Marker) -> Place {
        Place { source: self.source.clone(), line: marker.line().max(1), column: marker.col() + 1 }
    }

    fn next(&mut self) -> Result<(Event<'a>, Place)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.place(&span.start))),
            Some(Err(error)) => Err(self.place(error.marker()).fault(
                format!("not valid YAML: {}", error.info()),
                "check the brackets and the indentation (spaces, not tabs), and quote text that has `: ` in it",
            )),
            None => Ok((Event::StreamEnd, self.place(&Marker::new(0, 1, 0)))),
        }
    }

    fn charge(&mut self, weight: usize, depth: usize, place: &Place) -> Result<()> {
        self.weight += weight;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(place.fault(format!("nested more than {MAX_DEPTH} deep"), "flatten it"));
        }
        if self.weight > MAX_WEIGHT {
            return Err(place.fault("with its aliases written out, this is over 4M", "use fewer aliases"));
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<YamlNode> {
        let weight_before = self.weight;
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        self.charge(1, depth, &place)?;
        let (node, anchor) = match event {
            Event::Alias(id) => {
                let anchor = self.anchors.get(&id);
                let anchor =
                    anchor.ok_or_else(|| place.fault("an alias inside its own anchor", "remove it"))?;
                let (node, weight, height) = (anchor.node.clone(), anchor.weight, anchor.height);
                self.charge(weight, depth + height, &place)?;
                (node, 0)
            }
            Event::Scalar(text, style, anchor, _) => {
                self.charge(text.len(), depth, &place)?;
                let null =
                    style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (
                    YamlNode::new(if null { Value::Null } else { Value::Scalar(text.into_owned()) }, &place),
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) => {
                (YamlNode::new(Value::List(self.children(depth)?), &place), anchor)
            }
            Event::MappingStart(anchor, _) => {
                (YamlNode::new(Value::Map(entries(&self.children(depth)?)?), &place), anchor)
            }
            _ => return Err(place.fault("the YAML ends too early", "close what is open")),
        };
        if anchor != 0 {
            let (weight, height) = (self.weight - weight_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchor { node: node.clone(), weight, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<YamlNode>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, place) => children.push(self.node(event, place, depth + 1)?),
            }
        }
    }
}

fn entries(keys_and_values: &[YamlNode]) -> Result<Vec<MapEntry>> {
    let mut own: HashMap<&str, usize> = HashMap::new();
    let pairs = keys_and_values.as_chunks::<2>().0;
    for [key, _] in pairs {
        let name = key.as_scalar().ok_or_else(|| key.fault("a key must be a word", "write `name: value`"))?;
        if let Some(line) = own.insert(name, key.place.line).filter(|_| name != "<<") {
            return Err(key
                .fault(format!("`{name}` is given twice"), format!("keep this one or that on line {line}")));
        }
    }
    let mut entries = Vec::new();
    let mut merged: HashSet<&str> = HashSet::new();
    for [key, value] in pairs {
        if key.as_scalar() != Some("<<") {
            // YAML puts an empty value wherever the next token is; its key is the place to point at.
            let value = if value.is_null() { YamlNode::new(Value::Null, &key.place) } else { value.clone() };
            entries.push(MapEntry { key: key.to_string(), place: key.place.clone(), value });
            continue;
        }
        for map in value.items() {
            let map = map
                .as_map()
                .ok_or_else(|| key.fault("`<<` merges maps only", "give it an alias of a map"))?;
            let new = map.iter().filter(|entry| !own.contains_key(&*entry.key) && merged.insert(&entry.key));
            entries.extend(new.cloned());
        }
    }
    Ok(entries)
}
