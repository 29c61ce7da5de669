//! The README's commands.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::support::{Lanyard, assert_contains, project_path, signal};

#[test]
fn the_demo_tells_its_story_and_cleans_up() {
    let mut demo = Command::new(project_path("scripts/demo.sh"))
        .env("LANYARD_BIN", env!("CARGO_BIN_EXE_lanyard"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(demo.stdout.take().unwrap());
    let lines =
        (&mut output).lines().map(Result::unwrap).take_while(|line| !line.contains("Ctrl-C"));
    let story = lines.collect::<Vec<_>>().join("\n");
    let kubeconfig =
        story.lines().find_map(|line| line.split_once("export KUBECONFIG=")?.1.split(' ').next());
    let was_running = kubeconfig.is_some_and(|path| Path::new(path).exists());
    if demo.try_wait().unwrap().is_none() {
        signal(demo.id(), "TERM");
    }
    assert!(demo.wait().unwrap().success(), "{story}");

    assert_contains(&story, "Secret shop/db does not exist");
    assert_contains(&story, "ref.lanyard.dev/7bd294d11580e24803db4a791249dcf0");
    assert_contains(&story, "lanyard.dev/tracked");
    assert_contains(&story, "denied request: the password must have at least 12 characters");
    assert_contains(&story, "lanyard_wakeups_total{tracker=\"databases\"} 2");
    assert_contains(&story, "woken    Database shop/orders (databases)\nComplete");
    assert!(was_running && !Path::new(kubeconfig.unwrap()).exists());
}

#[test]
fn the_sample_review_gets_the_readmes_answer_from_the_default_policies() {
    let lanyard = Lanyard::standalone()
        .with_arguments(&["-p", project_path("policies").to_str().unwrap()])
        .started();
    let review = fs::read(project_path("examples/review.json")).unwrap();
    let (code, reply) = lanyard.post("/validate", &review, &[]);
    assert_eq!(code, 200);
    let readme = fs::read_to_string(project_path("README.md")).unwrap();
    let shown = readme.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&reply).unwrap(),
        serde_json::from_str::<Value>(shown).unwrap()
    );
}
