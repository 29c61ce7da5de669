//! Reading a request's body within limits.

use std::time::Duration;

use axum::{body::Body, http::StatusCode};
use http_body_util::BodyExt;
use tokio::time::timeout;

/// An object and its old version take up to 3 MiB each on the API, and more as JSON.
const MAX_BODY_MIB: usize = 16;
/// No webhook may have a longer timeout.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Reads into `bytes`. After an error they hold the start of the body, where the uid usually is.
pub(super) async fn read(body: Body, bytes: &mut Vec<u8>) -> Result<(), (StatusCode, String)> {
    let mut is_too_large = false;
    let outcome = timeout(READ_TIMEOUT, read_frames(body, bytes, &mut is_too_large)).await;
    match outcome {
        _ if is_too_large => Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is larger than {MAX_BODY_MIB} MiB"),
        )),
        Ok(Ok(())) => Ok(()),
        Ok(Err(cause)) => Err((StatusCode::BAD_REQUEST, format!("the body broke off: {cause}"))),
        Err(_) => Err((
            StatusCode::REQUEST_TIMEOUT,
            format!("the body took over {} s", READ_TIMEOUT.as_secs()),
        )),
    }
}

async fn read_frames(
    mut body: Body,
    bytes: &mut Vec<u8>,
    is_too_large: &mut bool,
) -> Result<(), axum::Error> {
    const LIMIT: usize = MAX_BODY_MIB << 20;
    let mut total = 0;
    // Some excess is read and dropped: a client that is cut off while sending never sees the reply.
    while total <= 4 * LIMIT
        && let Some(frame) = body.frame().await
    {
        let data = frame?.into_data().unwrap_or_default();
        total += data.len();
        *is_too_large = total > LIMIT;
        if !*is_too_large {
            bytes.extend_from_slice(&data);
        }
    }
    Ok(())
}
