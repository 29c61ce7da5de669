//! A round of random writes and faults, after which the cluster is repaired and left to come to rest.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    copies,
    judge::{Also, BUDGET, Judge, SECRETS, STAGE_TIMEOUT},
    now,
    objects::{self, EXEMPTION, OptIn, with},
    simulate, wait,
    world::World,
};
use crate::{
    admission::{
        Definitions,
        tests::{catalog, pick},
    },
    api::object,
    reconcile::{Failure, Outcome, Reconciler, Request},
};

const PARENTS: [(&str, &str); 8] = [
    ("Deployment", "a"),
    ("Deployment", "b"),
    ("Deployment", "c"),
    ("Database", "x"),
    ("Database", "y"),
    ("Broker", "z"),
    ("Namespace", copies::TEAMS[0]),
    ("Namespace", copies::TEAMS[1]),
];
const CASTS: [&[&str]; 7] = [
    &["Namespace"],
    &["Deployment"],
    &["Deployment"],
    &["Deployment"],
    &["Database"],
    &["Database", "Broker"],
    &["Deployment", "Database", "Broker"],
];
const OPT_INS: [OptIn; 3] = [OptIn::Label, OptIn::Auto, OptIn::Names];
const STAGES: [Option<usize>; 3] = [None, Some(1), Some(2)];
const EDITS: [Also; 3] = [Also::Nothing, Also::Chain, Also::Selector];
/// The least time between a leader's last write and the next one's first.
const TAKEOVER: Duration = Duration::from_secs(4);

/// For each of the `STAGES`, the Trackers after each of the `EDITS`.
static DEFINITIONS: LazyLock<[[Definitions; 3]; 3]> =
    LazyLock::new(|| STAGES.map(|stage| EDITS.map(|also| definitions(stage, also))));

fn definitions(max_concurrent: Option<usize>, also: Also) -> Definitions {
    let timeout = format!("{}s", STAGE_TIMEOUT.as_secs());
    let staged = max_concurrent
        .map(|count| json!({"maxConcurrent": count, "timeout": timeout, "minReady": "1s"}));
    let mut trackers = objects::restarting_trackers(&json!(staged));
    trackers.push(objects::stamping_tracker());
    let more = match also {
        Also::Nothing => None,
        Also::Chain => {
            Some(json!({"name": "more", "firstOf": [{"name": "first"}, {"name": "second"}]}))
        }
        Also::Selector => {
            Some(json!({"name": "more", "selector": {"matchLabels": {"shared": "yes"}}}))
        }
    };
    for tracker in &mut trackers {
        // For the workloads it is a reference that finds nothing, but changes their basis.
        let idle =
            json!({"name": "more", "selector": {"matchLabels": {"never": format!("{also:?}")}}});
        let more = if tracker["spec"]["parent"]["kind"] == "Database" {
            more.clone()
        } else {
            more.as_ref().and(Some(idle))
        };
        tracker["spec"]["references"].as_array_mut().unwrap().extend(more);
    }
    let condition = json!({"spec": {"statusCondition": "Ready"}});
    trackers.push(with(objects::tracker("Broker", &json!({"reconciler": {}})), &condition));
    trackers.push(copies::tracker());
    catalog(&trackers).definitions
}

fn suspendable() -> [Value; 3] {
    [
        objects::namespace(),
        objects::named("apps/v1", "Deployment", "a"),
        objects::named("example.com/v1", "Database", "x"),
    ]
}

/// It takes a while, and fails at times in a round with faults.
struct Broker {
    judge: Arc<Mutex<Judge>>,
    random: Mutex<fastrand::Rng>,
}

struct Call<'a> {
    judge: &'a Mutex<Judge>,
    name: String,
    seen: Option<Vec<Value>>,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.judge.lock().on_call_end(&self.name, self.seen.as_deref());
    }
}

impl Reconciler for Broker {
    async fn reconcile(&self, request: &Request) -> Result<Outcome, Failure> {
        let name = object::name(&request.parent()?).to_owned();
        self.judge.lock().on_call_start(&name);
        let mut call = Call { judge: &self.judge, name, seen: None };
        let milliseconds = self.random.lock().u64(..3000);
        sleep(Duration::from_millis(milliseconds)).await;
        if milliseconds.is_multiple_of(4) && self.judge.lock().is_faulty {
            return Err(Failure::new("the broker is away"));
        }
        self.judge.lock().note(&format!("a call for {} succeeds", call.name));
        call.seen = Some(request.related("names")?);
        Ok(Outcome::new().status(json!({"secrets": call.seen.iter().flatten().count()})))
    }
}

struct Run {
    random: fastrand::Rng,
    world: World,
    judge: Arc<Mutex<Judge>>,
    /// The kinds of parents that this seed has. With few, the writes meet each other more often.
    kinds: &'static [&'static str],
    stage: usize,
    edit: usize,
    last_kill: Instant,
    /// One seed in four has mostly what makes revisions unusable: edits, deletions and outages.
    is_harsh: bool,
}

impl Run {
    async fn start(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (stage, edit) = (random.usize(..STAGES.len()), random.usize(..EDITS.len()));
        let mut world = World::new(random.u64(..), &[]).await;
        let judge =
            Arc::new(Mutex::new(Judge::new(&world.network.api, EDITS[edit], STAGES[stage])));
        let broker = Broker { judge: judge.clone(), random: Mutex::new(random.fork()) };
        world.embedded.insert("brokers".to_owned(), Arc::new(broker));
        world.pacing.budget =
            format!("{}/{}s", BUDGET.0, (BUDGET.1 * BUDGET.0).as_secs()).parse().unwrap();
        world.pacing.breaker = "3/30s".parse().unwrap();
        let kinds = pick(&mut random, &CASTS);
        let last_kill = Instant::now();
        let is_harsh = seed % 4 == 3;
        let mut run = Self { random, world, judge, kinds, stage, edit, last_kill, is_harsh };
        run.world.define(run.definitions(), Duration::ZERO).await;
        for name in &SECRETS[..3] {
            run.world
                .replace(&with(objects::secret(name, "one"), &json!({"data": {"user": ""}})))
                .await;
        }
        for (kind, name) in run.parents() {
            run.write_parent(kind, name).await;
        }
        // The first install must wake nobody, so nothing before it counts as a reason.
        run.note("Lanyard is installed");
        run.judge.lock().forget_reasons();
        run.world.start().await;
        wait(5).await;
        run.end_round();
        run
    }

    fn end_round(&self) {
        let mut judge = self.judge.lock();
        if self.kinds != ["Namespace"] {
            return judge.end_round();
        }
        for finding in copies::judge(&self.world) {
            judge.find(now(), finding);
        }
    }

    fn definitions(&self) -> Definitions {
        let mut definitions = DEFINITIONS[self.stage][self.edit].clone();
        definitions.trackers.retain(|tracker| self.kinds.contains(&&*tracker.parent.kind));
        definitions
    }

    fn parents(&self) -> Vec<(&'static str, &'static str)> {
        PARENTS.into_iter().filter(|(kind, _)| self.kinds.contains(kind)).collect()
    }

    async fn write_parent(&mut self, kind: &str, name: &str) {
        match kind {
            "Deployment" => self.write_workload(name).await,
            "Namespace" => {
                let line = copies::write(&self.world, &mut self.random, name).await;
                self.note(&line);
            }
            _ => self.write_other(kind, name).await,
        }
    }

    fn note(&self, line: &str) {
        self.judge.lock().note(line);
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        pick(&mut self.random, among)
    }

    async fn create_workload(&mut self, name: &str) {
        let (secrets, how) = (self.pick(&[&SECRETS[..1], &SECRETS[..2]]), self.pick(&OPT_INS));
        let room = self.pick(&[None, None, None, Some("2")]);
        self.note(&format!("{name} is created: {secrets:?}, {how:?}, room {room:?}"));
        let patch = json!({"metadata": {"annotations": {"room": room}}});
        self.world.replace(&with(objects::deployment(name, secrets, how), &patch)).await;
    }

    async fn write_workload(&mut self, name: &str) {
        let stored = self.world.get(&objects::named("apps/v1", "Deployment", name));
        match self.random.u8(..10) {
            _ if stored.is_null() => self.create_workload(name).await,
            0 => {
                self.note(&format!("{name} is deleted"));
                self.world.delete(&stored).await;
            }
            1..5 => {
                let how = self.pick(&OPT_INS);
                self.note(&format!("{name} opts in by {how:?}"));
                self.world.patch(&stored, &objects::opt_in(&stored, how)).await;
            }
            5..8 => {
                let image = self.pick(&["first", "second", "third", "bad"]);
                self.note(&format!("{name} gets the image {image}"));
                self.world.patch(&stored, &objects::release(&stored, image)).await;
            }
            _ => self.replace_with_manifest(stored).await,
        }
    }

    /// As `kubectl replace` does, which drops all that Lanyard has written.
    async fn replace_with_manifest(&self, mut object: Value) {
        self.note(&format!("{} is replaced with its manifest", object::name(&object)));
        for pointer in
            ["/metadata/labels", "/metadata/annotations", "/spec/template/metadata/annotations"]
        {
            if let Some(Value::Object(entries)) = object.pointer_mut(pointer) {
                entries.retain(|key, _| !key.contains(".lanyard.dev/") && key != objects::STAMP);
            }
        }
        object::drop_metadata(&mut object, &["resourceVersion"]);
        self.world.replace(&object).await;
    }

    async fn write_other(&mut self, kind: &str, name: &str) {
        let stored = self.world.get(&objects::parent(kind, name, &Value::Null));
        match self.random.u8(..6) {
            0 if !stored.is_null() => {
                self.note(&format!("{name} is deleted"));
                return self.world.delete(&stored).await;
            }
            1 if !stored.is_null() => return self.replace_with_manifest(stored).await,
            _ => {}
        }
        let hit = |name| {
            self.pick(&[
                None,
                Some(json!({"name": name})),
                Some(json!({"name": name, "key": "user"})),
            ])
        };
        let hits: Value = SECRETS[..3].iter().filter_map(hit).collect();
        self.note(&format!("{name} uses {hits}"));
        let manifest = objects::parent(kind, name, &hits);
        if stored.is_null() || self.random.bool() {
            self.world.replace(&manifest).await;
        } else {
            self.world.patch(&stored, &manifest).await;
        }
    }

    /// No pod reads the last two, so they may also be deleted.
    async fn write_secret(&mut self) {
        let names = ["db", "db", "db", "tls", "first", "second"];
        let name = self.pick(&names[if self.is_harsh { 2 } else { 0 }..]);
        let stored = self.world.get(&objects::secret(name, ""));
        let (key, value) = (
            self.pick(&["password", "password", "user"]),
            self.pick(&["one", "two", "three", "bad"]),
        );
        let mut patch = json!({"data": {key: objects::encode(value)}});
        let mut line = format!("{name} gets {key}={value}");
        match self.random.u8(..12) {
            _ if stored.is_null() => {
                self.note(&format!("{line}, as it is created"));
                let whole = with(objects::secret(name, "one"), &json!({"data": {"user": ""}}));
                return self.world.replace(&with(whole, &patch)).await;
            }
            0..3 if SECRETS[2..].contains(&name) => {
                self.note(&format!("{name} is deleted"));
                return self.world.delete(&stored).await;
            }
            3 => patch["metadata"] = json!({"labels": {"shared": self.pick(&["yes", "no"])}}),
            4 => patch["metadata"] = json!({"annotations": {EXEMPTION: "false"}}),
            5..8 => patch["metadata"] = json!({"annotations": {EXEMPTION: null}}),
            _ => {}
        }
        if patch.get("metadata").is_some() && self.random.bool() {
            patch.as_object_mut().unwrap().remove("data");
            line = format!("{name} keeps its data");
        }
        self.note(&format!(
            "{line} {}",
            patch.get("metadata").map(Value::to_string).unwrap_or_default()
        ));
        self.world.patch(&stored, &patch).await;
    }

    async fn suspend(&self, object: &Value, is_suspended: bool) {
        let stored = self.world.get(object);
        if !stored.is_null()
            && stored["metadata"]["annotations"][objects::SUSPEND].is_null() == is_suspended
        {
            self.note(&format!(
                "{} is {}",
                object::name(object),
                if is_suspended { "suspended" } else { "resumed" }
            ));
            self.world.patch(object, &objects::suspend(is_suspended)).await;
        }
    }

    async fn edit_trackers(&mut self, is_faulty: bool) {
        self.edit = (self.edit + self.random.usize(1..EDITS.len())) % EDITS.len();
        self.note(&format!("the Trackers are edited: {:?}", EDITS[self.edit]));
        self.judge.lock().on_tracker_edit(EDITS[self.edit]);
        let lag = Duration::from_millis(if is_faulty { self.random.u64(..500) } else { 0 });
        self.world.define(self.definitions(), lag).await;
    }

    fn cause_fault(&mut self) {
        let number = self.random.usize(..2);
        match self.random.u8(..5) {
            0 | 1 => {
                let is_down = self.random.bool();
                self.note(&format!("the webhook is {}", if is_down { "down" } else { "up" }));
                self.world.set_webhook_down(is_down);
            }
            2 => {
                let plural = self.pick(&["secrets", "deployments", "databases", "namespaces"]);
                let time = Duration::from_secs(self.random.u64(1..30));
                self.note(&format!("replica {number} sees no {plural} for {time:?}"));
                self.judge.lock().on_stall(now() + time);
                self.world
                    .network
                    .state
                    .lock()
                    .stalls
                    .insert((number, plural.to_owned()), Instant::now() + time);
            }
            _ => self.kill(number),
        }
    }

    fn kill(&mut self, number: usize) {
        self.note(&format!("replica {number} is killed"));
        self.world.kill(number);
        self.last_kill = Instant::now();
    }

    fn revive(&mut self) {
        let number = self.random.usize(..2);
        if self.world.replicas[number].is_none() {
            self.note(&format!("replica {number} starts"));
            self.world.start_replica(number);
        }
        if self.world.leader.is_none() && self.last_kill.elapsed() >= TAKEOVER {
            self.note(&format!("replica {number} leads"));
            self.judge.lock().on_takeover();
            self.world.elect(number);
        }
    }

    async fn round(&mut self) {
        let is_faulty = self.random.u8(..3) > 0 || self.is_harsh;
        self.note(if is_faulty { "a round with faults" } else { "a round without faults" });
        self.judge.lock().is_faulty = is_faulty;
        self.world.network.state.lock().fault_rate =
            if is_faulty { self.pick(&[0, 30, 100]) } else { 0 };
        let harsh_steps = if self.is_harsh { 16 } else { 0 };
        for _ in 0..self.random.usize(3..14) {
            match self.random.u8(..if is_faulty { 28 + harsh_steps } else { 20 }) {
                0..9 => self.write_secret().await,
                9 => {
                    let object = self.pick(&suspendable());
                    self.suspend(&object, true).await;
                }
                10..19 => {
                    let (kind, name) = self.pick(&self.parents());
                    self.write_parent(kind, name).await;
                }
                19 | 28..34 => self.edit_trackers(is_faulty).await,
                20..26 | 34..38 => self.cause_fault(),
                38..42 => (0..2).for_each(|number| self.kill(number)),
                _ => self.revive(),
            }
            let longest = self.pick(&[1, 50, 2000, 8000, 30_000]);
            sleep(Duration::from_millis(self.random.u64(..longest))).await;
        }
        self.repair().await;
        self.come_to_rest().await;
        self.end_round();
    }

    /// Ends the faults, lets a halted stage stand for a while, and then puts right what halts it.
    async fn repair(&mut self) {
        self.note("the faults end");
        self.world.network.state.lock().fault_rate = 0;
        self.world.set_webhook_down(false);
        while self.world.leader.is_none() || self.world.replicas.iter().any(Option::is_none) {
            wait(1).await;
            self.revive();
        }
        for object in suspendable() {
            self.suspend(&object, false).await;
        }
        sleep(STAGE_TIMEOUT * 2).await;
        for name in &SECRETS[..2] {
            if self.world.get(&objects::secret(name, ""))["data"]["password"]
                == objects::encode("bad")
            {
                self.note(&format!("{name} is repaired"));
                self.world.rotate(name, "good").await;
            }
        }
        sleep(STAGE_TIMEOUT).await;
        for (_, name) in PARENTS {
            let stored = self.world.get(&objects::named("apps/v1", "Deployment", name));
            if stored["status"]["replicas"] != stored["status"]["updatedReplicas"]
                || stored["status"]["availableReplicas"] == 0
            {
                self.note(&format!("{name} is repaired"));
                self.world.patch(&stored, &objects::release(&stored, &now().to_string())).await;
            }
        }
    }

    /// Rest is longer without a write than any backoff.
    async fn come_to_rest(&mut self) {
        let writes = || self.world.network.state.lock().writes_sent;
        for _ in 0..8 {
            let before = writes();
            wait(130).await;
            if writes() == before {
                return;
            }
        }
        self.note("still busy");
        self.judge.lock().findings.push("the cluster never comes to rest".to_owned());
    }
}

fn run(seed: u64) -> Arc<Mutex<Judge>> {
    simulate(async {
        let mut run = Run::start(seed).await;
        run.round().await;
        run.world.stop();
        run.judge
    })
}

/// `LANYARD_SEEDS` is a count, or a range such as `17..18`.
fn seeds() -> Range<u64> {
    let text = std::env::var("LANYARD_SEEDS").unwrap_or_else(|_| "200".to_owned());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_change_reaches_every_parent_within_the_stage_and_the_budget() {
    let (mut stamps, mut failed) = (0, Vec::new());
    for seed in seeds() {
        let judge = run(seed);
        let judge = judge.lock();
        stamps += judge.stamps;
        if let Some(finding) = judge.findings.first() {
            let end = judge
                .trace
                .iter()
                .position(|line| line.contains("WRONG"))
                .filter(|_| seeds().count() > 1)
                .map_or(judge.trace.len(), |at| at + 1);
            eprintln!("\nseed {seed}: {finding}\n{}", judge.trace[..end].join("\n"));
            failed.push(seed);
        }
    }
    eprintln!("{} seeds, {stamps} stamps", seeds().count());
    assert!(
        failed.is_empty(),
        "these seeds fail, and LANYARD_SEEDS=N..N+1 repeats one: {failed:?}"
    );
    assert!(
        seeds().count() < 10 || stamps * 2 > seeds().count(),
        "only {stamps} stamps were judged"
    );
}

#[test]
fn races_that_few_seeds_meet() {
    for (seed, step) in [
        // The watch shows the edit before Lanyard has the reply to its own write.
        (73_264, "edits password in copy"),
        (74_350, "edits password in copy"),
        // A copy is made and deleted between two lists.
        (63_709, "deletes copy"),
        // A stamp goes out after the old Trackers' watch has ended.
        (5_989, "the Trackers are edited"),
    ] {
        let judge = run(seed);
        let judge = judge.lock();
        assert!(judge.trace.iter().any(|line| line.contains(step)), "{seed}");
        assert_eq!(judge.findings, [""; 0], "{seed}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..8 {
        let [first, second] = [(); 2].map(|()| run(seed).lock().trace.clone());
        assert_eq!(first, second, "seed {seed}");
    }
}
