//! Resolves a parent that is in the index.
//!
//! Admission waits for the index's lock, so that is taken for each look-up, and never held while an
//! expression runs.

use std::{cell::Cell, sync::Arc};

use parking_lot::RwLock;

use crate::{
    api::Fact,
    tracking::{Index, ObjectId, Parent, Query, QueryResult, Reason, Resolution, Source},
};

/// Resolves the parent from what the index knows now, and links it accordingly.
pub(crate) fn refresh(
    index: &RwLock<Index>,
    id: ObjectId,
) -> Option<(Arc<Parent>, Vec<Resolution>)> {
    let snapshot = index.read().snapshot(id)?;
    let cached: Source<'_> = &|query| index.read().get(query);
    let resolutions = snapshot.parent.resolve(cached);
    let customized = snapshot.customized.iter().filter(|known| known.applies_under(&resolutions));
    let custom: Vec<_> = customized.flat_map(|known| known.parent.resolve(cached)).collect();
    index.write().link(&snapshot, &resolutions, &custom);
    Some((snapshot.parent, resolutions))
}

/// Resolves the parent by reading each named object from `live`.
///
/// Selectors and patterns are answered from the index, so that no event causes a list.
///
/// # Errors
///
/// The cause, if a read failed that decides whether the parent wakes.
pub(crate) fn resolve_live(
    index: &RwLock<Index>,
    parent: &Parent,
    live: Source<'_>,
) -> Result<Vec<Resolution>, String> {
    let has_failed = Cell::new(false);
    let resolutions = parent.resolve(&|query| {
        let cached = if let Query::Object(..) = query { None } else { index.read().get(query) };
        cached.or_else(|| {
            let fact = live(query)?;
            has_failed.update(|had| had || matches!(fact, Fact::Failed(_)));
            Some(fact.map(|found| match found {
                QueryResult::Object(read) => QueryResult::Object(index.read().with_past(read)),
                other => other,
            }))
        })
    });
    let unknown = resolutions.iter().filter(|resolution| !resolution.knows_its_inputs());
    let unreadable = unknown
        .flat_map(Resolution::blind_spots)
        .find(|problem| problem.reason == Reason::Unreadable);
    match unreadable {
        Some(problem) if has_failed.get() => Err(problem.message()),
        _ => Ok(resolutions),
    }
}
