//! Runs a pure function again until all of its look-ups are answered.

use std::hash::Hash;

use futures::{StreamExt, stream};

use crate::api::LookupRecorder;

const CONCURRENT_READS: usize = 16;

/// Returns the result of the first attempt that lacked nothing, and all that was fetched.
///
/// Each attempt takes the recorder and gives it back, so that it can run on another thread.
pub(crate) async fn until_answered<Lookup, Answer, T, Attempt, Fetch>(
    mut recorder: LookupRecorder<Lookup, Answer>,
    mut attempt: impl FnMut(LookupRecorder<Lookup, Answer>) -> Attempt,
    fetch: impl Fn(Lookup) -> Fetch,
) -> (T, LookupRecorder<Lookup, Answer>)
where
    Lookup: Clone + Eq + Hash,
    Answer: Clone,
    Attempt: Future<Output = (T, LookupRecorder<Lookup, Answer>)>,
    Fetch: Future<Output = Answer>,
{
    loop {
        let missing = {
            let result;
            (result, recorder) = attempt(recorder).await;
            let missing = recorder.take_missing();
            if missing.is_empty() {
                return (result, recorder);
            }
            missing
        };
        let reads = stream::iter(missing).map(|lookup| {
            let read = fetch(lookup.clone());
            async { (lookup, read.await) }
        });
        // Boxed, or every review would carry room for it.
        let answers: Vec<_> = Box::pin(reads.buffer_unordered(CONCURRENT_READS).collect()).await;
        recorder.extend(answers);
    }
}
