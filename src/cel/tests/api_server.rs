//! Results, error texts and costs that a real API server confirmed.

use serde_json::{Value as Json, json};

use super::{budget, evaluate};
use crate::cel::Env;

#[test]
fn agrees_with_the_api_server() {
    let object = json!({
        "s": "hello",
        "e": "",
        "k": "a",
        "u": "héllo wörld",
        "long": "the quick brown fox jumps over the lazy dog",
        "n": 5,
        "one": 1,
        "f": 1.5,
        "t": true,
        "l": [1, 2, 3],
        "el": [],
        "ls": ["b", "a", "a long string of thirty chars.."],
        "mixed": ["a", 1],
        "nums": [1, 2.5],
        "l2": [{"z": null}],
        "m": {"a": "x", "b": "y"},
    });
    let cases: Vec<_> =
        include_str!("api_server.tsv").lines().filter(|line| !line.starts_with('#')).collect();
    assert!(cases.len() > 400);
    for case in cases {
        let [source, cost, outcome] = case.split('\t').collect::<Vec<_>>()[..] else {
            panic!("not three columns: {case}");
        };
        let expected = match outcome.strip_prefix("! ") {
            Some(error) => Err(error.to_owned()),
            None => Ok(serde_json::from_str::<Json>(outcome).unwrap()),
        };
        let mut left = budget();
        assert_eq!(evaluate(&Env::new(), source, &object, &mut left), expected, "{source}");
        let spent = budget().remaining() - left.remaining();
        assert_eq!(spent, cost.parse().unwrap_or(0), "cost of {source}");
    }
}
