//! Reading a request's body within limits.

use axum::body::{Body, Bytes, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use super::unread::READ_TIMEOUT;

/// An object and its old version take up to 3 MiB each on the API, and more as JSON.
const MAX_BODY_MIB: usize = 16;
/// For all bodies together, less the start of each, so that large ones keep no small one out.
const ROOM_MIB: usize = 48;
const FREE_BYTES: usize = 32 << 10;

/// Why a review gets no answer.
pub(super) type Refused = (StatusCode, String);

/// The memory for bodies, one permit a byte.
pub(super) fn room() -> Semaphore {
    Semaphore::new(ROOM_MIB << 20)
}

/// After an error it holds the start of the body, where the uid usually is.
#[derive(Default)]
pub(super) struct Received<'a> {
    buffer: Vec<u8>,
    /// The buffer, once it is asked for.
    whole: Option<Bytes>,
    length: usize,
    taken: Option<SemaphorePermit<'a>>,
}

impl<'a> Received<'a> {
    pub(super) async fn read(
        &mut self,
        body: Body,
        room: &'a Semaphore,
        started: Instant,
    ) -> Result<(), Refused> {
        let outcome = timeout_at(started + READ_TIMEOUT, self.read_frames(body, room)).await;
        outcome.unwrap_or_else(|_| {
            let seconds = READ_TIMEOUT.as_secs();
            Err((StatusCode::REQUEST_TIMEOUT, format!("the body took over {seconds} s")))
        })
    }

    pub(super) fn bytes(&mut self) -> Bytes {
        self.whole.get_or_insert_with(|| std::mem::take(&mut self.buffer).into()).clone()
    }

    async fn read_frames(&mut self, mut body: Body, room: &'a Semaphore) -> Result<(), Refused> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let broken = |cause| (StatusCode::BAD_REQUEST, format!("the body broke off: {cause}"));
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let data = frame.map_err(broken)?.into_data().unwrap_or_default();
            self.length += data.len();
            self.keep(&data, announced, room)?;
        }
        Ok(())
    }

    fn keep(&mut self, data: &[u8], announced: usize, room: &'a Semaphore) -> Result<(), Refused> {
        let refusal = if self.length > MAX_BODY_MIB << 20 {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {MAX_BODY_MIB} MiB"))
        } else if self.length <= FREE_BYTES || self.take(data.len(), room).is_some() {
            // Growing would copy it. Room that is never written to takes no memory.
            if self.length > FREE_BYTES && announced <= MAX_BODY_MIB << 20 {
                self.buffer.reserve_exact(announced.saturating_sub(self.buffer.len()));
            }
            self.buffer.extend_from_slice(data);
            return Ok(());
        } else {
            (StatusCode::TOO_MANY_REQUESTS, format!("{ROOM_MIB} MiB of reviews are in flight"))
        };
        self.buffer = self.buffer.iter().chain(data).take(FREE_BYTES).copied().collect();
        self.taken = None;
        Err(refusal)
    }

    fn take(&mut self, bytes: usize, room: &'a Semaphore) -> Option<()> {
        let more = room.try_acquire_many(bytes.try_into().ok()?).ok()?;
        match &mut self.taken {
            Some(taken) => taken.merge(more),
            None => self.taken = Some(more),
        }
        Some(())
    }
}
