//! The simulation: real controllers and real admission, against a stand-in API server on a paused clock.
//!
//! ```text
//! users ──> network ──> api_server <── network <── replica, replica
//!                           └──> judge
//! ```
//!
//! `random` lets a seed choose the users' writes and the faults. The other modules with tests play one
//! sequence each.

mod api_server;
mod copies;
mod deployments;
mod judge;
mod lost_restarts;
mod network;
mod objects;
mod random;
mod replica;
mod rotation;
mod scale;
mod staging;
mod suspension;
mod waits;
mod world;

use std::{cell::Cell, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

/// A long run spends a quarter of its time in the system's allocator.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

thread_local! {
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The wall time, which follows the paused clock.
fn now() -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + START.get().unwrap().elapsed()
}

fn simulate<T>(test: impl Future<Output = T>) -> T {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        START.set(Some(Instant::now()));
        test.await
    })
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
