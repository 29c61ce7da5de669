//! Limits that take a paused clock, or more callers than a test should start.

use std::{
    convert::Infallible,
    io::{Read, Write},
    sync::Arc,
};

use axum::{
    body::{Body, Bytes},
    response::Response,
};
use futures::{Stream, StreamExt, stream};
use http_body_util::BodyExt;
use prometheus_client::registry::Registry;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::{Decider, Listener, Reviews, connections::OpenConnections, tls::Tls};
use crate::{
    admission::{Catalog, Offline, OfflineCluster, Phase},
    tracking::Key,
};

const REVIEW: &str = include_str!("../../examples/review.json");

fn reviews() -> Arc<Reviews> {
    let reviews = Reviews::new(None, &mut Registry::default());
    let offline =
        Offline::new(Catalog::default(), Arc::new(Key::new(b"key")), OfflineCluster::default());
    reviews.decide_with(Decider::Standalone(Box::new(offline)));
    reviews
}

async fn post(reviews: Arc<Reviews>, body: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let body = Body::from_stream(body.map(Ok::<_, Infallible>));
    reviews.handle(Phase::Validate, http::Request::new(body)).await
}

fn whole(text: &str) -> impl Stream<Item = Bytes> + use<> {
    stream::iter([text.to_owned().into()])
}

/// Sends `start`, and then nothing.
fn stalling(start: Bytes) -> impl Stream<Item = Bytes> {
    stream::iter([start]).chain(stream::pending())
}

#[tokio::test]
async fn a_panic_answers_its_own_review_and_no_other() {
    let reviews = reviews();
    let panicking = stream::repeat_with(|| -> Bytes { panic!("a bug") });
    let body = whole(REVIEW).chain(panicking);
    let (broken, sound) = tokio::join!(post(reviews.clone(), body), post(reviews, whole(REVIEW)));
    assert_eq!([broken.status(), sound.status()], [500, 200]);
    let text = broken.into_body().collect().await.unwrap().to_bytes();
    assert!(str::from_utf8(&text).unwrap().contains(r#""uid":"example""#));
}

#[tokio::test(start_paused = true)]
async fn too_many_reviews_or_bytes_are_refused_until_the_slow_ones_time_out() {
    let large = format!("{REVIEW}{}", " ".repeat(15 << 20));
    for (count, size, refused) in [(1024, 1, REVIEW), (3, 15 << 20, &large)] {
        let (reviews, start) = (reviews(), Bytes::from(vec![b' '; size]));
        let slow: Vec<_> = (0..count)
            .map(|_| tokio::spawn(post(reviews.clone(), stalling(start.clone()))))
            .collect();
        tokio::time::sleep(std::time::Duration::from_secs(29)).await;
        let refusal = post(reviews.clone(), whole(refused)).await;
        assert_eq!(
            (refusal.status().as_u16(), refusal.headers()["retry-after"].as_bytes()),
            (429, &b"1"[..])
        );
        let small = post(reviews.clone(), whole(REVIEW)).await;
        assert_eq!(small.status() == 200, count == 3, "large bodies keep no small one out");
        for slow in slow {
            assert_eq!(slow.await.unwrap().status(), 408);
        }
        assert_eq!(post(reviews, whole(refused)).await.status(), 200);
    }
}

#[tokio::test]
async fn a_caller_that_sends_all_before_it_reads_learns_that_too_many_are_in_flight() {
    let reviews = reviews();
    let mut slow: Vec<_> =
        (0..1024).map(|_| Box::pin(post(reviews.clone(), stream::pending()))).collect();
    for review in &mut slow {
        assert!(futures::poll!(tokio::task::unconstrained(review)).is_pending());
    }
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut caller = std::net::TcpStream::connect(listener.address).unwrap();
    tokio::spawn(listener.serve(reviews.router(), None, CancellationToken::new()));
    let reply = tokio::task::spawn_blocking(move || {
        let body = vec![b' '; 15 << 20];
        write!(caller, "POST /validate HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len())?;
        caller.write_all(&body)?;
        let mut reply = String::new();
        caller.read_to_string(&mut reply).map(|_| reply)
    });
    let reply = reply.await.unwrap().unwrap();
    assert!(reply.starts_with("HTTP/1.0 429") && reply.contains("1024 reviews"), "{reply}");
}

#[tokio::test]
async fn past_the_limit_the_longest_idle_connection_is_closed_and_a_silent_one_in_time() {
    let (folder, tls) =
        (tempfile::tempdir().unwrap(), Tls::new(None, Vec::new(), &mut Registry::default()));
    super::tls::Files::generate_if_absent(folder.path(), &[]).unwrap();
    super::tls::Files::Identity { folder: folder.path().into(), with_bundle: false }
        .follow(&tls)
        .unwrap();
    let mut listener = Listener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    listener.max_connections = 2;
    let address = listener.address;
    tokio::spawn(listener.serve(reviews().router(), Some(tls), CancellationToken::new()));
    let connect = async || TcpStream::connect(address).await.unwrap();
    let [first, second, third] = [connect().await, connect().await, connect().await];
    assert_eq!(first.peek(&mut [0]).await.unwrap(), 0);
    for open in [&second, &third] {
        assert_eq!(open.try_read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
    tokio::time::pause();
    assert_eq!(second.peek(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_busy_connection_never_makes_room() {
    let (mut open, address) = (OpenConnections::default(), "127.0.0.1:0".parse().unwrap());
    let [first, second] = [(); 2].map(|()| open.admit(2, address).unwrap());
    let _busy = first.begin_request();
    let third = open.admit(2, address).unwrap();
    let _also_busy = third.begin_request();
    assert!(open.admit(2, address).is_none());
    assert_eq!([first, second, third].map(|it| it.closed.is_cancelled()), [false, true, false]);
}
