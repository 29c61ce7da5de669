//! The commands of `docs/getting-started.md`, taken from the page itself.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::support::{Lanyard, assert_contains, free_port, project_path, run};

/// Stands in for the page's build step, bounds its polling, and stops its servers on any exit.
const PRELUDE: &str = r#"
exec 2>&1
PATH=$(dirname "$BINARY"):$PATH
sleep() { ((SECONDS < 240)) || exit 1; command sleep 0.1; }
trap 'for job in $(jobs -p); do kill "$job"; done; wait' EXIT
"#;

/// An `sh` block, and the `text` block after it. Without one, the commands print nothing.
struct Step<'a> {
    commands: &'a str,
    shown: &'a str,
}

fn steps_of(page: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push(Step { commands, shown: "" }),
            ("text", shown) => steps.last_mut().unwrap().shown = shown,
            (language, _) => panic!("a block of {language:?} would go untested"),
        }
    }
    steps
}

#[test]
fn the_pages_commands_print_what_it_shows() {
    let page = fs::read_to_string(project_path("docs/getting-started.md")).unwrap();
    let mut steps = steps_of(&page);
    assert_contains(steps.remove(0).commands, "cargo build");
    let commands: Vec<_> = steps.iter().map(|step| step.commands).collect();
    let script = commands.join("echo ====\n").replace("8443", &free_port().to_string());

    // Installs the Kubernetes programs first, so that no download shows in the transcript.
    run(&mut Command::new(project_path("scripts/tools.sh")), "").ok();
    let folder = TempDir::new().unwrap();
    let mut shell = Command::new("bash");
    shell
        .args(["-c", &format!("{PRELUDE}{script}")])
        .current_dir(project_path(""))
        .env("BINARY", Lanyard::binary().get_program())
        .env("TMPDIR", folder.path())
        .env("KUBECACHEDIR", folder.path().join("cache"))
        .env_remove("KUBERNETES_SERVICE_HOST");
    let transcript = run(&mut shell, "").ok();

    let outputs: Vec<_> = transcript.split("====\n").collect();
    assert_eq!(outputs.len(), steps.len(), "{transcript}");
    for (step, output) in steps.iter().zip(outputs) {
        // An ellipsis stands for a part that differs from run to run.
        if let Some((start, end)) = step.shown.split_once('…') {
            assert!(output.starts_with(start) && output.ends_with(end), "{transcript}");
        } else {
            assert_eq!(output, step.shown, "{}", step.commands);
        }
    }
}
