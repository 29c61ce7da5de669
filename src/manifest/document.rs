//! The objects in a file.

use std::{fmt, sync::Arc};

use serde_json::Value;

use super::{
    Error, FieldError, FieldPath, Location,
    error::ReadError,
    path::Segment,
    scalar::Scalar,
    tree::{Content, Node},
};

/// Enough to act on, and few enough that their paths never outweigh the document.
const MAX_DUPLICATE_KEYS: usize = 32;
/// Each item of a list gets a copy of its type. A real one has a DNS name and a label at most.
const MAX_TYPE_BYTES: usize = 253 + 1 + 63;

/// One object, and where its fields were written.
#[derive(Clone)]
pub(crate) struct Document {
    /// A JSON object, unless it is from [`parse_any`](super::parse_any).
    pub(crate) value: Value,
    /// Whether it is an item of a `List` that SOPS has encrypted. Only the list has the field `sops`.
    pub(crate) is_in_encrypted_list: bool,
    /// Whether its file starts with it. An empty document before it is skipped, but counts here.
    pub(crate) is_first: bool,
    file: Arc<str>,
    source: Node,
    duplicate_keys: Vec<FieldPath>,
}

impl Document {
    /// Where the object starts.
    pub(crate) fn location(&self) -> Location {
        self.source.position.in_file(&self.file)
    }

    /// Where the deepest existing part of `path` is; for a mapping's entry, where its key is.
    pub(crate) fn locate(&self, path: &FieldPath) -> Location {
        let mut node = &self.source;
        for segment in &path.0 {
            match node.child(segment) {
                Some(child) => node = child,
                None => break,
            }
        }
        node.position.in_file(&self.file)
    }

    /// Gives `error` its place in the file.
    pub(crate) fn error(&self, error: FieldError) -> Error {
        Error { location: self.locate(&error.path), path: error.path, message: error.message }
    }

    /// Keys that were given more than once, up to [`MAX_DUPLICATE_KEYS`] of them.
    ///
    /// Overriding a merged key doesn't count. A `<<` that replaces an earlier key does, because
    /// other parsers keep the earlier one. The items of a `List` also report a second `apiVersion`,
    /// `kind` or `items` of that list.
    pub(crate) fn duplicate_keys(&self) -> &[FieldPath] {
        &self.duplicate_keys
    }

    pub(crate) fn expect_object(&self) -> Result<(), Error> {
        if self.value.is_object() {
            return Ok(());
        }
        Err(self.error(FieldPath::default().error("expected an object, written as a mapping")))
    }

    fn new(file: &Arc<str>, source: &Node) -> Self {
        let mut duplicate_keys = Vec::new();
        find_duplicates(source, &mut Vec::new(), &mut duplicate_keys);
        Self {
            value: source.to_value(),
            is_in_encrypted_list: false,
            is_first: false,
            file: Arc::clone(file),
            source: source.clone(),
            duplicate_keys,
        }
    }

    fn from_item(file: &Arc<str>, list: &Node, item: &Node) -> Result<Self, ReadError> {
        if items(item).is_some() {
            return Err(item.position.error("a List can't hold another List"));
        }
        let mut document = Self::new(file, item);
        document.is_in_encrypted_list = list.entry("sops").is_some();

        // The API server leaves the type out of the items of, say, a `SecretList`.
        let kind = string(list, "kind").strip_suffix("List").unwrap_or_default();
        let inherited = [("apiVersion", string(list, "apiVersion")), ("kind", kind)];
        let untyped = inherited.iter().all(|(key, _)| string(item, key).is_empty());
        if untyped && !kind.is_empty() && document.value.is_object() {
            for (key, value) in inherited {
                if value.len() > MAX_TYPE_BYTES {
                    return Err(list.position.error(format!("the List's {key} is too long")));
                }
                document.value[key] = value.into();
            }
        }

        for key in ["apiVersion", "kind", "items"] {
            if list.entry(key).is_some_and(|entry| entry.duplicate) {
                document.duplicate_keys.push(FieldPath::of(&[key]));
            }
        }
        Ok(document)
    }
}

/// Leaves out the value, which may be a Secret.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({})", self.location())
    }
}

/// Turns the trees of a file into documents, skipping the empty ones and flattening lists.
pub(super) fn collect(file: &Arc<str>, roots: &[Node]) -> Result<Vec<Document>, ReadError> {
    let mut documents = Vec::new();
    for root in roots.iter().filter(|root| !is_null(root)) {
        match items(root) {
            None => documents.push(Document::new(file, root)),
            Some(Node { content: Content::List(items), .. }) => {
                for item in items.iter() {
                    documents.push(Document::from_item(file, root, item)?);
                }
            }
            Some(items) if is_null(items) => {}
            Some(items) => return Err(items.position.error("a List's items must be a list")),
        }
    }
    if let Some(first) = documents.first_mut() {
        first.is_first = !roots.first().is_some_and(is_null);
    }
    Ok(documents)
}

/// The `items` field of `node`, if it is a `List`.
fn items(node: &Node) -> Option<&Node> {
    let items = &node.entry("items")?.value;
    string(node, "kind").ends_with("List").then_some(items)
}

/// The string at `key`, or an empty one.
fn string<'a>(node: &'a Node, key: &str) -> &'a str {
    match node.entry(key).map(|entry| &entry.value.content) {
        Some(Content::Scalar(Scalar::String(text))) => text,
        _ => "",
    }
}

fn is_null(node: &Node) -> bool {
    matches!(node.content, Content::Scalar(Scalar::Null))
}

fn find_duplicates(node: &Node, path: &mut Vec<Segment>, found: &mut Vec<FieldPath>) {
    match &node.content {
        Content::Scalar(_) => {}
        Content::List(items) => {
            for (index, item) in items.iter().enumerate() {
                path.push(Segment::Index(index));
                find_duplicates(item, path, found);
                path.pop();
            }
        }
        Content::Mapping(entries) => {
            for entry in entries.iter() {
                path.push(Segment::Key(Arc::clone(&entry.key)));
                if entry.duplicate && found.len() < MAX_DUPLICATE_KEYS {
                    found.push(FieldPath(path.clone()));
                }
                find_duplicates(&entry.value, path, found);
                path.pop();
            }
        }
    }
}
