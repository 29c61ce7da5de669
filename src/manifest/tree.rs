//! Values with positions, and the bounded builder that both readers feed.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{error::ReadError, path::Segment, scalar::Scalar, text::Position};

/// Bounds every recursion over a document, and stays under the 128 levels that `serde_json` reads.
const MAX_DEPTH: usize = 100;
/// Keys and values in a file: about 100 MB of typical manifests.
const MAX_NODES: usize = 8_000_000;
/// Keys and values that aliases may add to a file.
const MAX_ALIASED_NODES: usize = 1_000_000;
/// An aliased string counts once more for each this many bytes.
const BYTES_PER_NODE: usize = 64;

/// A value and where it was written. Clones share their content.
#[derive(Clone)]
pub(super) struct Node {
    /// For the value of a mapping's entry, the position of the key.
    pub(super) position: Position,
    pub(super) content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Scalar(Scalar),
    List(Arc<[Node]>),
    /// Sorted by key.
    Mapping(Arc<[Entry]>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: Arc<str>,
    pub(super) value: Node,
    /// Whether this entry replaced another, other than by overriding a merged one.
    pub(super) duplicate: bool,
    merged: bool,
}

impl Node {
    pub(super) fn scalar(scalar: Scalar, position: Position) -> Self {
        let content = Content::Scalar(scalar);
        Self { position, content }
    }

    pub(super) fn entry(&self, key: &str) -> Option<&Entry> {
        let Content::Mapping(entries) = &self.content else {
            return None;
        };
        let index = entries.binary_search_by(|entry| (*entry.key).cmp(key));
        entries.get(index.ok()?)
    }

    pub(super) fn child(&self, segment: &Segment) -> Option<&Self> {
        match (segment, &self.content) {
            (Segment::Key(key), _) => self.entry(key).map(|entry| &entry.value),
            (Segment::Index(index), Content::List(items)) => items.get(*index),
            (Segment::Index(_), _) => None,
        }
    }

    pub(super) fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(scalar) => scalar.to_value(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Mapping(entries) => {
                entries.iter().map(|entry| (&*entry.key, entry.value.to_value())).collect()
            }
        }
    }

    fn depth(&self) -> usize {
        let deepest = match &self.content {
            Content::Scalar(_) => return 0,
            Content::List(items) => items.iter().map(Self::depth).max(),
            Content::Mapping(entries) => entries.iter().map(|entry| entry.value.depth()).max(),
        };
        1 + deepest.unwrap_or(0)
    }

    /// What a copy counts towards [`MAX_ALIASED_NODES`].
    fn weight(&self) -> usize {
        1 + match &self.content {
            Content::Scalar(Scalar::String(text)) => text.len() / BYTES_PER_NODE,
            Content::Scalar(_) => 0,
            Content::List(items) => items.iter().map(Self::weight).sum(),
            Content::Mapping(entries) => entries
                .iter()
                .map(|entry| 1 + entry.key.len() / BYTES_PER_NODE + entry.value.weight())
                .sum(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Collection {
    List,
    Mapping,
}

/// Assembles the documents of one file from its nodes, in the order in which they were written.
#[derive(Default)]
pub(super) struct Builder {
    roots: Vec<Node>,
    open: Vec<Open>,
    nodes: usize,
    aliased_nodes: usize,
}

/// A collection whose end is still to come. In a mapping, keys and values alternate.
struct Open {
    collection: Collection,
    position: Position,
    children: Vec<Node>,
}

impl Builder {
    pub(super) fn open(&mut self, collection: Collection, at: Position) -> Result<(), ReadError> {
        if self.open.len() == MAX_DEPTH {
            return Err(at.error(too_deep()));
        }
        self.open.push(Open { collection, position: at, children: Vec::new() });
        Ok(())
    }

    /// Ends the innermost collection and returns it, for an anchor to keep.
    pub(super) fn close(&mut self) -> Result<Option<Node>, ReadError> {
        let Some(open) = self.open.pop() else {
            return Ok(None);
        };
        let content = match open.collection {
            Collection::List => {
                open.children.iter().try_for_each(check_finite)?;
                Content::List(open.children.into())
            }
            Collection::Mapping => Content::Mapping(entries(&open.children)?),
        };
        let position = open.position;
        let node = Node { position, content };
        self.push(node.clone())?;
        Ok(Some(node))
    }

    pub(super) fn scalar(&mut self, scalar: Scalar, at: Position) -> Result<(), ReadError> {
        self.push(Node::scalar(scalar, at))
    }

    pub(super) fn alias(&mut self, anchored: &Node, at: Position) -> Result<(), ReadError> {
        self.aliased_nodes += anchored.weight();
        if self.aliased_nodes > MAX_ALIASED_NODES {
            return Err(at.error(format!(
                "aliases expand to more than {MAX_ALIASED_NODES} keys and values"
            )));
        }
        if self.open.len() + anchored.depth() > MAX_DEPTH {
            return Err(at.error(too_deep()));
        }
        let content = match &anchored.content {
            // Only a `<<` that is written out merges.
            Content::Scalar(Scalar::Merge) => Content::Scalar(Scalar::String("<<".into())),
            content => content.clone(),
        };
        self.push(Node { position: at, content })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    pub(super) fn finish(self) -> Vec<Node> {
        self.roots
    }

    fn push(&mut self, node: Node) -> Result<(), ReadError> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            let message = format!("the file has more than {MAX_NODES} keys and values");
            return Err(node.position.error(message));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => self.roots.push(node),
        }
        Ok(())
    }
}

pub(super) fn too_deep() -> String {
    format!("nested more than {MAX_DEPTH} levels deep")
}

/// Pairs up keys and values. As in kubectl, the last one wins, even if `<<` merged it in.
fn entries(children: &[Node]) -> Result<Arc<[Entry]>, ReadError> {
    let mut entries = BTreeMap::<Arc<str>, Entry>::new();
    let mut insert = |mut entry: Entry| {
        if let Some(previous) = entries.get(&entry.key) {
            entry.duplicate |= previous.duplicate || entry.merged || !previous.merged;
        }
        entries.insert(Arc::clone(&entry.key), entry);
    };
    for [key, value] in children.as_chunks().0 {
        let name = match &key.content {
            Content::Scalar(Scalar::Merge) => {
                merged_entries(value)?.for_each(&mut insert);
                continue;
            }
            Content::Scalar(scalar) => scalar.to_key(),
            Content::List(_) | Content::Mapping(_) => None,
        };
        let unusable = "a key must be a string, a number or a boolean";
        check_finite(value)?;
        insert(Entry {
            key: name.ok_or_else(|| key.position.error(unusable))?,
            value: Node { position: key.position, content: value.content.clone() },
            duplicate: false,
            merged: false,
        });
    }
    Ok(entries.into_values().collect())
}

/// The entries that `<<: value` stands for. Of several mappings, the first one wins.
fn merged_entries(value: &Node) -> Result<impl Iterator<Item = Entry>, ReadError> {
    let sources = match &value.content {
        Content::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    let mut merged = BTreeMap::new();
    for source in sources.iter().rev() {
        let Content::Mapping(entries) = &source.content else {
            let message = "`<<` takes a mapping or a list of mappings";
            return Err(source.position.error(message));
        };
        merged.extend(entries.iter().map(|entry| (&entry.key, entry)));
    }
    Ok(merged.into_values().map(|entry| Entry { merged: true, ..entry.clone() }))
}

fn check_finite(value: &Node) -> Result<(), ReadError> {
    match value.content {
        Content::Scalar(Scalar::Float(number)) if !number.is_finite() => {
            Err(value.position.error("a number must be finite"))
        }
        _ => Ok(()),
    }
}
