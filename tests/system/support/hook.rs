//! An HTTP hook on loopback, whose answers a test decides.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

#[derive(Clone)]
pub(crate) enum Answer {
    Json(Value),
    /// The status, more header lines, and the body.
    Raw(u16, &'static str, String),
    /// Keeps the connection open until the caller gives up.
    Never,
}

type Script = Arc<dyn Fn(&str, &Value) -> Answer + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Hook {
    port: u16,
    script: Arc<Mutex<Script>>,
    calls: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Hook {
    /// `script` gets the last segment of the path, and the request.
    pub(crate) fn start(script: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let hook =
            Self { port, script: Arc::new(Mutex::new(Arc::new(script))), calls: Arc::default() };
        let shared = hook.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || shared.serve(&stream));
            }
        });
        hook
    }

    pub(crate) fn url(&self, name: &str) -> String {
        format!("http://127.0.0.1:{}/{name}", self.port)
    }

    pub(crate) fn answer_with(
        &self,
        script: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static,
    ) {
        *self.script.lock() = Arc::new(script);
    }

    /// The requests to `name` about the parent of that name.
    pub(crate) fn calls(&self, name: &str, parent: &str) -> Vec<Value> {
        let is_about = |request: &Value| {
            ["object", "parent"].iter().any(|field| request[field]["metadata"]["name"] == parent)
        };
        let calls = self.calls.lock();
        calls
            .iter()
            .filter(|(path, request)| path == name && is_about(request))
            .map(|(_, request)| request.clone())
            .collect()
    }

    fn serve(&self, mut stream: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let name = head.first()?.split([' ', '/']).nth(2)?;
        let mut body =
            vec![
                0;
                head.iter().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?
            ];
        reader.read_exact(&mut body).ok()?;
        let request: Value = serde_json::from_slice(&body).unwrap();
        let script = self.script.lock().clone();
        let answer = script(name, &request);
        self.calls.lock().push((name.to_owned(), request));
        let (code, headers, body) = match answer {
            Answer::Json(answer) => (200, "", answer.to_string()),
            Answer::Raw(code, headers, body) => (code, headers, body),
            Answer::Never => return reader.read_to_end(&mut body).ok().map(drop),
        };
        let head = format!(
            "HTTP/1.1 {code} X\r\n{headers}connection: close\r\ncontent-length: {}",
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
    }
}
