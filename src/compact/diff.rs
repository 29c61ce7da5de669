//! The JSON Patch between two values: the one that `json_patch::diff` finds, without its two trees.

use json_patch::{
    AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation,
    jsonptr::{PointerBuf, Token},
};

use super::{Kind, View};

pub(crate) fn diff(before: View<'_>, after: View<'_>) -> Patch {
    let mut differ = Differ { path: PointerBuf::new(), operations: Vec::new() };
    differ.compare(before, after);
    Patch(differ.operations)
}

struct Differ {
    path: PointerBuf,
    operations: Vec<PatchOperation>,
}

impl Differ {
    fn compare(&mut self, before: View<'_>, after: View<'_>) {
        match (before.kind(), after.kind()) {
            _ if before == after => {}
            (Kind::Map, Kind::Map) => {
                for [key, value] in after.entries() {
                    self.child(key.text(), before.get(key.text()), Some(value));
                }
                for [key, _] in before.entries().filter(|[key, _]| after.get(key.text()).is_none())
                {
                    self.child(key.text(), None, None);
                }
            }
            (Kind::List, Kind::List) => {
                let length = after.items().len();
                for position in 0..length.max(before.items().len()) {
                    self.child(position.min(length), before.item(position), after.item(position));
                }
            }
            _ => {
                let (path, value) = (self.path.clone(), after.to_tree());
                self.operations.push(PatchOperation::Replace(ReplaceOperation { path, value }));
            }
        }
    }

    fn child<'a>(
        &mut self,
        step: impl Into<Token<'a>>,
        before: Option<View<'_>>,
        after: Option<View<'_>>,
    ) {
        self.path.push_back(step);
        match (before, after) {
            (Some(before), Some(after)) => self.compare(before, after),
            (None, Some(after)) => {
                let (path, value) = (self.path.clone(), after.to_tree());
                self.operations.push(PatchOperation::Add(AddOperation { path, value }));
            }
            (_, None) => {
                let path = self.path.clone();
                self.operations.push(PatchOperation::Remove(RemoveOperation { path }));
            }
        }
        self.path.pop_back();
    }
}
