//! Reading a request's body within limits.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, HttpBody},
    http::StatusCode,
};
use http_body_util::BodyExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

/// An object and its old version take up to 3 MiB each on the API, and more as JSON.
const MAX_BODY_MIB: usize = 16;
/// For all bodies together, less the start of each, so that large ones keep no small one out.
const ROOM_MIB: usize = 48;
const FREE_BYTES: usize = 32 << 10;
/// No webhook may have a longer timeout.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a review gets no answer.
pub(super) type Refused = (StatusCode, String);

/// The memory for bodies, one permit a byte.
pub(super) fn room() -> Semaphore {
    Semaphore::new(ROOM_MIB << 20)
}

/// After an error it holds the start of the body, where the uid usually is.
#[derive(Default)]
pub(super) struct Received<'a> {
    frames: Vec<Bytes>,
    length: usize,
    taken: Option<SemaphorePermit<'a>>,
    refusal: Option<Refused>,
}

impl<'a> Received<'a> {
    pub(super) async fn read(
        &mut self,
        body: Body,
        room: &'a Semaphore,
        started: Instant,
    ) -> Result<(), Refused> {
        let outcome = timeout_at(started + READ_TIMEOUT, self.read_frames(body, room)).await;
        match (self.refusal.take(), outcome) {
            (Some(refusal), _) => Err(refusal),
            (_, Ok(Ok(()))) => Ok(()),
            (_, Ok(Err(cause))) => {
                Err((StatusCode::BAD_REQUEST, format!("the body broke off: {cause}")))
            }
            (_, Err(_)) => Err((
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took over {} s", READ_TIMEOUT.as_secs()),
            )),
        }
    }

    /// Most bodies come in one frame, and are not copied.
    pub(super) fn bytes(&mut self) -> Bytes {
        if self.frames.len() != 1 {
            self.frames = vec![self.frames.concat().into()];
        }
        self.frames[0].clone()
    }

    async fn read_frames(
        &mut self,
        mut body: Body,
        room: &'a Semaphore,
    ) -> Result<(), axum::Error> {
        // Some excess is read and dropped: a client that is cut off while sending never sees the reply.
        while self.length <= 4 * (MAX_BODY_MIB << 20)
            && !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let data = frame?.into_data().unwrap_or_default();
            self.length += data.len();
            if self.refusal.is_none() {
                self.refusal = self.keep(data, room).err();
            }
        }
        Ok(())
    }

    fn keep(&mut self, data: Bytes, room: &'a Semaphore) -> Result<(), Refused> {
        /// A frame pins its whole buffer, so a body that comes in crumbs is joined now and then.
        const MAX_FRAMES: usize = 2048;
        let refusal = if self.length > MAX_BODY_MIB << 20 {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {MAX_BODY_MIB} MiB"))
        } else if self.length <= FREE_BYTES || self.take(data.len(), room).is_some() {
            self.frames.push(data);
            if self.frames.len() > MAX_FRAMES {
                self.bytes();
            }
            return Ok(());
        } else {
            (StatusCode::TOO_MANY_REQUESTS, format!("{ROOM_MIB} MiB of reviews are in flight"))
        };
        self.frames.truncate(1);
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
