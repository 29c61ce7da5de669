//! Running the current test again under `scripts/isolate.sh`, where a node can start.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use super::PEERS;
use crate::support::{
    Lanyard, assert_contains, cluster::TOOLS, needed_corpus, project_path, run, skip,
};

/// Where the isolated run finds the node's programs.
pub(super) const NODE_TOOLS: &str = "LANYARD_NODE_TOOLS";

/// Fails if that run fails, and skips if this machine cannot do it.
pub(super) fn rerun_this_test(prepare: impl FnOnce(&mut Isolation) -> Result<(), String>) {
    // A node is many processes, so tests take turns.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let isolation =
        Isolation::new().and_then(|mut isolation| prepare(&mut isolation).map(|()| isolation));
    let mut command = match isolation {
        Ok(isolation) => isolation.this_program(),
        Err(reason) => return skip(&reason),
    };
    let test = std::thread::current().name().unwrap().to_owned();
    command.args(["--exact", &test, "--include-ignored", "--show-output"]);
    let output = run(&mut command, "").ok();
    assert_contains(&output, " 1 passed");
    println!("{output}");
}

/// For a test that needs a real `program` and the corpus, but no node. What `Node::run_beside`
/// says holds here too.
pub(crate) fn isolated_beside(program: &str, test: impl FnOnce()) {
    if env::var_os("LANYARD_ISOLATED").is_some() {
        return test();
    }
    rerun_this_test(|isolation| {
        isolation.provide(PEERS, peers_with(program));
        isolation.provide("LANYARD_CORPUS", needed_corpus(""));
        Ok(())
    });
}

pub(super) fn peers_with(program: &str) -> PathBuf {
    let peers = env::var_os(PEERS).map(PathBuf::from).filter(|it| it.join(program).exists());
    peers.unwrap_or_else(|| panic!("{PEERS} names no folder with {program}"))
}

/// What the isolated run may see of the machine.
pub(crate) struct Isolation(Command);

impl Isolation {
    pub(crate) fn new() -> Result<Self, String> {
        script_output("isolate.sh", "true")?;
        let mut isolation = Self(Command::new(project_path("scripts/isolate.sh")));
        isolation.provide("KUBEBUILDER_ASSETS", &*TOOLS);
        // They may be links to another folder.
        for program in TOOLS.read_dir().unwrap() {
            isolation.share(&program.unwrap().path());
        }
        isolation.provide("LANYARD_BIN", Lanyard::binary().get_program());
        isolation.share(&project_path(""));
        isolation.share(&env::current_exe().unwrap());
        Ok(isolation)
    }

    /// The isolated run finds `path` under `provided(variable)`.
    pub(crate) fn provide(&mut self, variable: &str, path: impl AsRef<Path>) {
        let path = path.as_ref().canonicalize().unwrap();
        self.share(&path);
        self.0.env(variable, path);
    }

    /// The command that runs the current program again, isolated.
    pub(crate) fn this_program(mut self) -> Command {
        self.0.arg(env::current_exe().unwrap());
        self.0
    }

    fn share(&mut self, path: &Path) {
        self.0.arg(format!("--share={}", path.display()));
    }
}

pub(crate) fn provided(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap().into()
}

/// What a script printed, or why it failed.
pub(super) fn script_output(script: &str, argument: &str) -> Result<String, String> {
    let ran = run(Command::new(project_path("scripts").join(script)).arg(argument), "");
    if ran.code == Some(0) {
        Ok(ran.stdout.trim().to_owned())
    } else {
        Err(format!("this machine cannot run a node: {}", ran.stderr.trim()))
    }
}
