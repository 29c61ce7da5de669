//! A `lanyard serve` process in a folder of its own.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Cluster, Ran, run, signal, wait_for, wait_until};

pub(crate) struct Lanyard {
    process: Option<Child>,
    folder: TempDir,
    arguments: Vec<String>,
    /// An example to run instead of `lanyard serve`, with the kubeconfig for its own client.
    example: Option<(PathBuf, String)>,
    pub(crate) port: u16,
    pub(crate) admin_port: u16,
}

/// Below the ephemeral range and the API servers', so that it stays free across a restart.
pub(crate) fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    wait_for("a free port", || {
        let offset = (std::process::id() % 40 * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 4000;
        let port = 6000 + u16::try_from(offset).unwrap();
        TcpListener::bind(("127.0.0.1", port)).is_ok().then_some(port)
    })
}

impl Lanyard {
    pub(crate) fn binary() -> Command {
        let program = std::env::var("LANYARD_BIN");
        let mut command = Command::new(program.as_deref().unwrap_or(env!("CARGO_BIN_EXE_lanyard")));
        // A test must reach neither the developer's cluster, nor that of a pod that it runs in.
        command.env_remove("KUBERNETES_SERVICE_HOST").env("KUBECONFIG", "/nonexistent/kubeconfig");
        command
    }

    pub(crate) fn command(arguments: &[&str], input: &str) -> Ran {
        run(Self::binary().args(arguments), input)
    }

    /// Not started yet. It reads the empty folder `policies`.
    pub(crate) fn standalone() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("policies")).unwrap();
        Self {
            process: None,
            folder,
            arguments: Vec::new(),
            example: None,
            port: free_port(),
            admin_port: free_port(),
        }
    }

    /// Not started yet. It registers itself, and writes as the chart's service account.
    pub(crate) fn in_cluster(cluster: &Cluster) -> Self {
        let lanyard = Self::standalone();
        let url = format!("https://127.0.0.1:{}", lanyard.port);
        lanyard.with_arguments(&[
            "--kubeconfig",
            &cluster.service_account(),
            "--register-url",
            &url,
        ])
    }

    pub(crate) fn example(cluster: &Cluster, name: &str) -> Self {
        let program =
            Path::new(env!("CARGO_BIN_EXE_lanyard")).with_file_name("examples").join(name);
        assert!(program.exists(), "run `cargo build --examples` first");
        let mut lanyard = Self::in_cluster(cluster);
        lanyard.example = Some((program, cluster.path("kubeconfig")));
        lanyard
    }

    /// The same example, beside an installation and with an administrator's rights.
    pub(crate) fn example_beside(cluster: &Cluster, name: &str) -> Self {
        let mut lanyard = Self::example(cluster, name);
        lanyard.arguments = vec!["--kubeconfig".to_owned(), cluster.path("kubeconfig")];
        lanyard
    }

    pub(crate) fn with_arguments(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub(crate) fn with_file(self, relative: &str, content: impl ToString) -> Self {
        self.write(relative, &{ content }.to_string());
        self
    }

    pub(crate) fn started(mut self) -> Self {
        self.start();
        self
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: &str) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    /// Runs another command in this one's folder.
    pub(crate) fn run(&self, arguments: &[&str], input: &str) -> Ran {
        run(Self::binary().current_dir(self.folder.path()).args(arguments), input)
    }

    pub(crate) fn spawn(&mut self) {
        let log = fs::OpenOptions::new().create(true).append(true).open(self.path("log")).unwrap();
        let (listen, admin) =
            (format!("127.0.0.1:{}", self.port), format!("127.0.0.1:{}", self.admin_port));
        let mut command = Self::binary();
        if let Some((program, kubeconfig)) = &self.example {
            command = Command::new(program);
            command.env("KUBECONFIG", kubeconfig);
            if !self.arguments.iter().any(|argument| argument == "--register-url") {
                command.env("BESIDE_INSTALLATION", "1");
            }
        } else {
            command.arg("serve");
        }
        command.args(["--listen", &listen, "--admin-listen", &admin]);
        // Unless a test says otherwise, a wake-up follows its change at once, and the log is full.
        for [flag, value] in
            [["--merge-window", "0"], ["--quiet-period", "0"], ["--log-level", "trace"]]
        {
            if !self.arguments.iter().any(|argument| argument.starts_with(flag)) {
                command.args([flag, value]);
            }
        }
        self.process = Some(
            command
                .args(&self.arguments)
                .current_dir(self.folder.path())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    pub(crate) fn start(&mut self) {
        self.spawn();
        wait_until("Lanyard to be ready", || {
            assert_eq!(self.process.as_mut().unwrap().try_wait().unwrap(), None, "Lanyard exited");
            self.admin("/readyz").0 == 200
        });
    }

    pub(crate) fn terminate(&self) {
        signal(self.pid(), "TERM");
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub(crate) fn kill(&mut self) {
        let mut process = self.process.take().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
    }

    pub(crate) fn leads(&self) -> bool {
        self.metric("lanyard_leader") == 1
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        wait_for("Lanyard to exit", || self.process.as_mut().unwrap().try_wait().unwrap()).code()
    }

    pub(crate) fn stop(&mut self) {
        self.terminate();
        assert_eq!(self.exit_code(), Some(0));
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, part: &str) {
        wait_until(part, || self.log().contains(part));
    }

    /// The status code, which is 0 if nothing answers, and the body.
    /// The status is 0 if nothing answers. Tests poll this, so it starts no curl.
    pub(crate) fn admin(&self, path: &str) -> (u16, String) {
        let exchange = || {
            let (mut stream, mut reply) =
                (TcpStream::connect(("127.0.0.1", self.admin_port)).ok()?, String::new());
            stream.set_read_timeout(Some(super::PATIENCE)).ok()?;
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
            stream.read_to_string(&mut reply).ok()?;
            let (head, body) = reply.split_once("\r\n\r\n")?;
            Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
        };
        exchange().unwrap_or_default()
    }

    /// A series that has not been counted yet is zero.
    pub(crate) fn metric(&self, series: &str) -> u64 {
        let (code, page) = self.admin("/metrics");
        assert_eq!(code, 200);
        page.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).unwrap_or(0)
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("https://localhost:{}{path}", self.port)
    }

    pub(crate) fn post(&self, path: &str, body: &[u8], options: &[&str]) -> (u16, String) {
        let authority = self.path("certs/ca.crt");
        let url = self.url(path);
        let arguments = ["--cacert", authority.to_str().unwrap(), "--data-binary", "@-", &url];
        curl(&[&arguments, options].concat(), body)
    }

    /// The status of a request whose body is far larger than a socket's buffers, and must be taken whole.
    #[track_caller]
    pub(crate) fn status_for_large_body(&self, method: &str, path: &str, mebibytes: usize) -> u16 {
        let body = vec![b' '; mebibytes << 20];
        let [first, second] = ["--http1.1", "--http2"].map(|protocol| {
            let report = "\n%{size_upload}\n%{http_code}";
            let options = [protocol, "--request", method, "--write-out", report];
            let (code, reply) = self.post(path, &body, &options);
            assert!(reply.ends_with(&format!("\n{}", body.len())), "{protocol} {path}: {reply}");
            code
        });
        assert_eq!(first, second, "{method} {path}");
        first
    }

    /// The response to a review that is well-formed.
    #[track_caller]
    pub(crate) fn review(&self, path: &str, review: &Value) -> Value {
        let (code, body) = self.post(path, review.to_string().as_bytes(), &[]);
        assert_eq!(code, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }
}

impl Drop for Lanyard {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().ok();
            process.wait().ok();
        }
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "The end of Lanyard's log:\n{}",
                &log[log.ceil_char_boundary(log.len().saturating_sub(5000))..]
            );
        }
    }
}

pub(crate) fn curl(arguments: &[&str], input: &[u8]) -> (u16, String) {
    let options = [
        "--disable",
        "--silent",
        "--noproxy",
        "*",
        "--max-time",
        "60",
        "--write-out",
        "\n%{http_code}",
    ];
    let output = run(Command::new("curl").args(options).args(arguments), input).stdout;
    let (body, code) = output.rsplit_once('\n').unwrap();
    (code.parse().unwrap(), body.to_owned())
}
