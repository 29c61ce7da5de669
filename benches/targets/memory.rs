//! Peak memory under many large reviews at once, in the shapes that take most for their size.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    measure::{judge, megabytes, show},
    support::{
        Lanyard,
        objects::{self, with},
    },
};

const CALLERS: usize = 16;
const ROUNDS: usize = 3;
const MOST_MEGABYTES: f64 = 192.0;

/// What an update has very many of, in which field of its `spec`, and whether a mutation applies.
/// The Tracker's path leads into `secrets`. An API server takes 3 MiB, and so 1,500,000 numbers.
const SHAPES: [(&str, &str, usize, &str, bool); 9] = [
    ("135,000 maps", r#"{"a":1}"#, 135_000, "other", false),
    ("  where the Tracker looks", r#"{"a":1}"#, 135_000, "secrets", false),
    ("  with a mutation", r#"{"a":1}"#, 135_000, "other", true),
    ("142,000 maps in 16 MB, with a mutation", LONG_MAP, 142_000, "other", true),
    ("1,500,000 numbers where the Tracker looks", "1", 1_500_000, "secrets", false),
    ("1,500,000 numbers, with a mutation", "1", 1_500_000, "other", true),
    ("2,990,000 numbers", "1", 2_990_000, "other", false),
    ("  where the Tracker looks", "1", 2_990_000, "secrets", false),
    ("  with a mutation", "1", 2_990_000, "other", true),
];
const LONG_MAP: &str = r#"{"name":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}"#;

pub(crate) fn many_large_reviews() {
    for (title, item, count, field, mutates) in SHAPES {
        let lanyard = serving(mutates);
        let (body, at_rest) = (update(field, item, count), megabytes(lanyard.pid(), "VmRSS"));
        thread::scope(|scope| {
            for path in ["/mutate", "/validate"].into_iter().cycle().take(CALLERS) {
                let (lanyard, body) = (&lanyard, &body);
                scope.spawn(move || (0..ROUNDS).for_each(|_| review(lanyard, path, body)));
            }
        });
        judge(title, megabytes(lanyard.pid(), "VmHWM"), "MB", ..=MOST_MEGABYTES);
        let (ended, kept) = (Instant::now(), || megabytes(lanyard.pid(), "VmRSS") - at_rest);
        while kept() > 10.0 && ended.elapsed().as_secs() < 30 {
            thread::sleep(Duration::from_millis(100));
        }
        judge("      more than before, afterwards", kept(), "MB", ..=10.0);
        show("      after", ended.elapsed().as_secs_f64(), "s");
    }
}

fn serving(mutates: bool) -> Lanyard {
    let rules =
        json!({"matchConstraints": {"resourceRules": [objects::rule("example.com", "databases")]}});
    let mut policy =
        with(objects::policy("steady", "object.kind == oldObject.kind"), &json!({"spec": rules}));
    if mutates {
        let patch =
            json!({"expression": "[JSONPatch{op: 'add', path: '/spec/tier', value: 'gold'}]"});
        policy["spec"]["mutations"] = json!([{"patchType": "JSONPatch", "jsonPatch": patch}]);
    }
    let tracked = Lanyard::standalone().with_file("policies/tracker.json", objects::tracker());
    tracked.with_file("policies/policy.json", policy).started()
}

fn update(field: &str, item: &str, count: usize) -> String {
    let parent = with(objects::database("big", &["db"]), &json!({"spec": {field: "ITEMS"}}));
    let change = json!({"request": {"operation": "UPDATE", "oldObject": parent}});
    let items = format!("[{}]", vec![item; count].join(","));
    with(objects::review_of(&parent), &change).to_string().replace("\"ITEMS\"", &items)
}

/// Like the API server, it tries again when it is told to.
fn review(lanyard: &Lanyard, path: &str, body: &str) {
    loop {
        let (code, reply) = lanyard.post(path, body.as_bytes(), &[]);
        if code != 429 {
            let response = &serde_json::from_str::<Value>(&reply).unwrap()["response"];
            return assert_eq!((code, &response["allowed"]), (200, &json!(true)), "{reply}");
        }
        thread::sleep(Duration::from_secs(1));
    }
}
