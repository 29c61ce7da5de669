//! Where in an object the results of JSONPath queries are.
//!
//! The crate's `query_located` takes a hundred bytes for each value that a query passes, which is
//! more than the object itself does.

use std::{collections::HashMap, ptr};

use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

/// Far more than a reference can track.
const MOST_PLACES: usize = 10_000;

pub(super) type Place<'a> = Vec<PathElement<'a>>;

/// What the queries find, in their order. Only the first [`MOST_PLACES`] are sure to have a place.
pub(super) fn find<'a>(
    queries: &[JsonPath],
    root: &'a Value,
) -> impl Iterator<Item = (&'a Value, Option<Place<'a>>)> {
    let results: Vec<_> = queries.iter().map(|query| query.query(root)).collect();
    let first = results.iter().flat_map(|found| found.iter()).take(MOST_PLACES);
    let places: HashMap<_, _> = first.map(|&value| (ptr::from_ref(value), Vec::new())).collect();
    let mut search = Search { left: places.len(), places, here: Vec::new() };
    search.visit(root);
    let results = results.into_iter().flatten();
    results.map(move |value| (value, search.places.get(&ptr::from_ref(value)).cloned()))
}

struct Search<'a> {
    /// By the address of each value that is wanted.
    places: HashMap<*const Value, Place<'a>>,
    left: usize,
    here: Place<'a>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, value: &'a Value) {
        if let Some(place) = self.places.get_mut(&ptr::from_ref(value)) {
            place.clone_from(&self.here);
            self.left -= 1;
        }
        let items = value.as_array().into_iter().flatten().enumerate();
        let fields = value.as_object().into_iter().flatten();
        let children = (items.map(|(index, item)| (PathElement::Index(index), item)))
            .chain(fields.map(|(name, field)| (PathElement::Name(name), field)));
        for (step, child) in children {
            if self.left == 0 {
                return;
            }
            self.here.push(step);
            self.visit(child);
            self.here.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn places_are_those_that_the_crate_gives() {
        let object = json!({"a": [{"s": 1}, {"s": 1, "t": [null, {"s": {}}]}], "b": {"s": "x"}});
        for text in ["$", "$..s", "$['b','a','b']", "$.a[::-1].s", "$..*", "$.a[?@.t]", "$.none"] {
            let queries = [JsonPath::parse(text).unwrap()];
            let located = queries[0].query_located(&object);
            let expected = located.iter().map(|found| {
                (found.node(), Some(found.location().iter().cloned().collect::<Vec<_>>()))
            });
            assert!(find(&queries, &object).eq(expected), "{text}");
        }
    }

    #[test]
    fn results_past_the_limit_still_come_without_a_place() {
        let (list, queries) = (json!(vec![0; MOST_PLACES + 1]), [JsonPath::parse("$[*]").unwrap()]);
        let ends: Vec<_> = find(&queries, &list).skip(MOST_PLACES - 1).map(|it| it.1).collect();
        assert_eq!(ends, [Some(vec![PathElement::Index(MOST_PLACES - 1)]), None]);
    }
}
