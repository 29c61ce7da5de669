//! Random users and faults against two replicas, judged by a model that shares no code with them.
//!
//! A round is a burst of writes and faults, after which all is left to settle.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use serde_json::{Value, json};

use super::{
    catalog,
    cluster::Cluster,
    pick,
    replica::{Replica, TRACKERS},
    seeds,
};
use crate::{
    admission::Catalog,
    api::{ObjectKey, object},
    labels::{self, ObjectId},
};

const SECRETS: [&str; 5] = ["a", "b", "c", "first", "second"];
const PARENTS: [&str; 3] = ["x", "y", "z"];
const STAMP: &str = "example.com/wake";

/// What the waking Tracker follows.
#[derive(Clone, Copy, PartialEq)]
enum Follows {
    Nothing,
    Names,
    NamesAndChain,
    NamesAndSelector,
}

/// Each with whether the second Tracker, which only labels the Secret `a`, is there too.
static SETUPS: LazyLock<Vec<(Follows, bool, Arc<Catalog>)>> = LazyLock::new(|| {
    let tracker = |name: &str, references: Value, action: Value| {
        let parent = json!({"apiVersion": "example.com/v1", "kind": "Database"});
        let spec = json!({"parent": parent, "references": references, "onChange": action});
        json!({"apiVersion": "lanyard.dev/v1alpha1", "kind": "Tracker", "metadata": {"name": name}, "spec": spec})
    };
    let names = json!({"name": "names", "paths": ["$.spec.secrets[*]"]});
    let waking = [
        (Follows::Nothing, json!([])),
        (Follows::Names, json!([names])),
        (
            Follows::NamesAndChain,
            json!([names, {"name": "chain", "firstOf": [{"name": "first"}, {"name": "second"}]}]),
        ),
        (
            Follows::NamesAndSelector,
            json!([names, {"name": "all", "selector": {"matchLabels": {"shared": "yes"}}}]),
        ),
    ];
    let setups = waking.iter().flat_map(|(follows, references)| {
        [false, true].map(|labels| {
            let action = json!({"setAnnotation": {"key": STAMP}});
            let waking = (*follows != Follows::Nothing)
                .then(|| tracker(TRACKERS[0], references.clone(), action));
            let second = labels.then(|| {
                tracker(
                    TRACKERS[1],
                    json!([{"name": "a", "firstOf": [{"name": "a"}]}]),
                    Value::Null,
                )
            });
            (
                *follows,
                labels,
                Arc::new(catalog(&waking.into_iter().chain(second).collect::<Vec<_>>())),
            )
        })
    });
    setups.collect()
});

fn secret_key(name: &str) -> ObjectKey {
    ObjectKey::new("", "Secret", "shop", name)
}

fn parent_key(name: &str) -> ObjectKey {
    ObjectKey::new("example.com", "Database", "shop", name)
}

struct Simulation {
    random: fastrand::Rng,
    cluster: Cluster,
    replicas: [Replica; 2],
    leader: usize,
    setup: usize,
    /// In this round: the parents that were written or had their Tracker changed.
    edited: BTreeSet<&'static str>,
    /// In this round: whether what each parent uses has been different at any moment.
    disturbed: BTreeSet<&'static str>,
    secret_writes: usize,
}

/// The model: what the design says, read straight off the cluster.
impl Simulation {
    fn exists(&self, secret: &str) -> bool {
        self.cluster.objects.contains_key(&secret_key(secret))
    }

    fn selected(&self) -> impl Iterator<Item = &'static str> {
        let is_shared = |name: &&str| {
            self.cluster.get(&secret_key(name))["metadata"]["labels"]["shared"] == "yes"
        };
        SECRETS
            .into_iter()
            .filter(is_shared)
            .filter(|_| SETUPS[self.setup].0 == Follows::NamesAndSelector)
    }

    /// Under the waking Tracker: each name, with the key that is used of it.
    fn hits(&self, parent: &str) -> Vec<(String, Value)> {
        let hits = self.cluster.get(&parent_key(parent))["spec"]["secrets"].take();
        let hits = object::items(&hits).iter().filter(|_| SETUPS[self.setup].0 != Follows::Nothing);
        hits.map(|hit| (object::text(&hit["name"]).to_owned(), hit["key"].clone())).collect()
    }

    fn chain(&self) -> &'static [&'static str] {
        if SETUPS[self.setup].0 == Follows::NamesAndChain { &SECRETS[3..] } else { &[] }
    }

    fn inputs(&self, parent: &str) -> BTreeSet<String> {
        let winner = self.chain().iter().copied().find(|tier| self.exists(tier));
        let whole = self.selected().chain(winner).map(|name| (name.to_owned(), Value::Null));
        let used = self.hits(parent).into_iter().chain(whole).filter(|(name, _)| self.exists(name));
        used.map(|(name, key)| {
            let data = &self.cluster.get(&secret_key(&name))["data"];
            format!("{name} {}", key.as_str().map_or(data, |key| &data[key]))
        })
        .collect()
    }

    fn expected_labels(&self) -> BTreeMap<ObjectKey, BTreeSet<String>> {
        let (follows, labels_a, _) = &SETUPS[self.setup];
        let mut all: BTreeMap<_, _> =
            self.cluster.objects.keys().map(|key| (key.clone(), BTreeSet::new())).collect();
        for parent in
            PARENTS.into_iter().filter(|name| self.cluster.objects.contains_key(&parent_key(name)))
        {
            let hits = self.hits(parent).into_iter().map(|(name, _)| name);
            let named: Vec<_> = hits.chain(self.chain().iter().map(ToString::to_string)).collect();
            let waking = (*follows != Follows::Nothing)
                .then(|| (TRACKERS[0], named, self.selected().collect()));
            let second = labels_a.then(|| (TRACKERS[1], vec!["a".to_owned()], Vec::new()));
            for (tracker, named, selected) in waking.into_iter().chain(second) {
                let references = named
                    .iter()
                    .map(|name| labels::reference_label(ObjectId::new("", "Secret", "shop", name)));
                all.get_mut(&parent_key(parent))
                    .unwrap()
                    .extend(references.chain([labels::tracker_label(tracker)]));
                for name in named.iter().map(String::as_str).chain(selected) {
                    let wanted = [
                        labels::TRACKED_LABEL.to_owned(),
                        labels::ID_LABEL.to_owned(),
                        labels::tracker_label(tracker),
                    ];
                    all.entry(secret_key(name)).and_modify(|labels| labels.extend(wanted));
                }
            }
        }
        all
    }
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let setup = random.usize(2..SETUPS.len());
        let replicas = [(); 2].map(|()| Replica::start(&SETUPS[setup].2));
        let (edited, disturbed) = Default::default();
        Self {
            random,
            cluster: Cluster::default(),
            replicas,
            leader: 0,
            setup,
            edited,
            disturbed,
            secret_writes: 0,
        }
    }

    /// As a patch or as a whole manifest, and through either replica or past both.
    fn submit(&mut self, mut object: Value) {
        if self.random.bool() {
            let manifest = object;
            object = self.cluster.get(&ObjectKey::of(&manifest));
            json_patch::merge(&mut object, &manifest);
        }
        if let Some(replica) = self.replicas.get(self.random.usize(..3)) {
            object = replica.admit(object, &self.cluster);
        }
        self.cluster.put(object);
    }

    fn write_secret(&mut self) {
        let (before, random) = (PARENTS.map(|parent| self.inputs(parent)), &mut self.random);
        let name = pick(random, &SECRETS);
        if random.u8(..4) == 0 {
            self.cluster.delete(&secret_key(name));
        } else {
            let data = json!({"user": pick(random, &["YQ==", "Yg=="]), "password": pick(random, &["YQ==", "Yg=="])});
            let metadata = json!({"namespace": "shop", "name": name, "labels": {"shared": pick(random, &["yes", "no"])}});
            self.submit(
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
            );
        }
        self.secret_writes += 1;
        for (parent, before) in PARENTS.into_iter().zip(before) {
            self.disturbed.extend((self.inputs(parent) != before).then_some(parent));
        }
    }

    fn write_parent(&mut self) {
        let (name, random) = (pick(&mut self.random, &PARENTS), &mut self.random);
        self.edited.insert(name);
        if random.u8(..5) == 0 {
            return self.cluster.delete(&parent_key(name));
        }
        let hits = SECRETS[..3].iter().filter_map(|name| {
            pick(
                random,
                &[None, Some(json!({"name": name})), Some(json!({"name": name, "key": "user"}))],
            )
        });
        let (metadata, spec) = (
            json!({"namespace": "shop", "name": name}),
            json!({"secrets": hits.collect::<Value>()}),
        );
        self.submit(json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata, "spec": spec}));
    }

    /// Other controllers write to a parent all the time, which must neither wake it nor lose a wake-up.
    fn touch_parent(&mut self) {
        let mut parent = self.cluster.get(&parent_key(pick(&mut self.random, &PARENTS)));
        if parent.is_object() {
            parent["status"] = self.random.u8(..).into();
            self.submit(parent);
        }
    }

    fn step(&mut self) {
        let (which, number) = (self.random.usize(..2), self.random.usize(..64));
        let (replica, catalog) = (&mut self.replicas[which], &SETUPS[self.setup].2);
        match self.random.u8(..100) {
            0..5 => self.write_secret(),
            5..7 => self.write_parent(),
            7..9 => self.touch_parent(),
            9 if number < 24 => {
                self.setup = number % SETUPS.len();
                self.edited.extend(PARENTS);
            }
            10 => *replica = Replica::start(catalog),
            11 => self.leader = which,
            12..14 => replica.lose_watch(number),
            14..18 => replica.load(catalog),
            18..22 => replica.fire_timers(),
            22..60 => _ = replica.watch(number, &self.cluster),
            _ => {
                replica.set_leading(which == self.leader);
                replica.is_pacing = true;
                replica.work(number, &mut self.cluster);
            }
        }
    }

    /// Rest takes two passes without a write, since the first may leave a job waiting for its timer.
    fn settle(&mut self) {
        let mut was_quiet = false;
        for _ in 0..30 {
            let writes = self.cluster.history.len();
            for (which, replica) in self.replicas.iter_mut().enumerate() {
                replica.load(&SETUPS[self.setup].2);
                replica.set_leading(which == self.leader);
                replica.is_pacing = false;
                replica.fire_timers();
                for watch in 0..3 {
                    while replica.watch(watch, &self.cluster) {}
                }
                while replica.work(self.random.usize(..64), &mut self.cluster) {}
            }
            let is_quiet = self.cluster.history.len() == writes;
            if std::mem::replace(&mut was_quiet, is_quiet) && is_quiet {
                return;
            }
        }
        panic!("it never comes to rest");
    }

    /// Returns how many parents it could tell must be woken.
    fn round(&mut self, context: &str) -> usize {
        let (start, before) = (
            self.cluster.history.len(),
            PARENTS.map(|name| (self.inputs(name), self.cluster.get(&parent_key(name)))),
        );
        (self.edited, self.disturbed, self.secret_writes) = Default::default();
        for _ in 0..self.random.usize(10..120) {
            self.step();
        }
        self.settle();
        for (key, expected) in self.expected_labels() {
            let labels = self.cluster.get(&key)["metadata"]["labels"].take();
            let actual = object::entries(&labels)
                .map(|(label, _)| label.to_owned())
                .filter(|label| label != "shared");
            assert_eq!(actual.collect::<BTreeSet<_>>(), expected, "{context}: {key}");
        }
        let mut woken = 0;
        for (name, (inputs, old)) in PARENTS.into_iter().zip(before) {
            let versions =
                self.cluster.history[start..].iter().filter(|(key, _)| *key == parent_key(name));
            let stamps = [&old].into_iter().chain(versions.map(|(_, object)| object));
            let stamps: Vec<_> =
                stamps.map(|object| &object["metadata"]["annotations"][STAMP]).collect();
            let wakes =
                stamps.windows(2).filter(|pair| pair[0] != pair[1] && !pair[1].is_null()).count();
            if self.edited.contains(name) {
                assert!(self.secret_writes > 0 || wakes == 0, "{context}: an edit woke {name}");
            } else if old.is_object() && self.inputs(name) != inputs {
                assert!(wakes > 0, "{context}: {name} missed a change");
                woken += 1;
            } else if !self.disturbed.contains(name) {
                assert_eq!(wakes, 0, "{context}: {name} was woken for nothing");
            }
        }
        woken
    }
}

#[test]
fn labels_converge_and_each_real_change_wakes_and_nothing_else_does() {
    let mut woken = 0;
    for seed in seeds(40) {
        let mut simulation = Simulation::new(seed);
        woken += (0..12)
            .map(|round| simulation.round(&format!("seed {seed}, round {round}")))
            .sum::<usize>();
    }
    assert!(woken > 100, "only {woken} wake-ups were put to the test");
}
