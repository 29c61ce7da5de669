//! Compact JSON does what a tree does.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Bounded, Compact, Stored, diff};

const KEYS: [&str; 7] = ["", "a", "b", "a.b", "a/~", "é", "\"\n"];

/// As text, since a tree cannot have a key twice.
fn random_json(random: &mut Rng, depth: usize) -> String {
    let scalars =
        ["null", "true", "0", "-1", "1.0", "18446744073709551615", r#""""#, r#""\u00e9""#];
    let (kind, length) = (random.u8(..if depth == 0 { 1 } else { 4 }), random.usize(..5));
    let mut child = |with_key: bool| {
        let key = format!("{}:", json!(KEYS[random.usize(..KEYS.len())]));
        format!("{}{}", if with_key { &key } else { "" }, random_json(random, depth - 1))
    };
    match kind {
        0 => scalars[random.usize(..scalars.len())].to_owned(),
        1 => format!("[{}]", (0..length).map(|_| child(false)).collect::<Vec<_>>().join(",")),
        _ => format!("{{{}}}", (0..length).map(|_| child(true)).collect::<Vec<_>>().join(",")),
    }
}

#[test]
fn it_reads_compares_diffs_and_merges_as_a_tree_does() {
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        let texts = [(); 2].map(|()| random_json(&mut random, 3));
        let [tree, other] = texts.each_ref().map(|it| serde_json::from_str::<Value>(it).unwrap());
        let (read, made) =
            (serde_json::from_str::<Bounded<true>>(&texts[0]).unwrap().0, Compact::of(&other));
        assert_eq!([read.to_tree(), json!(made)], [tree.clone(), other.clone()]);
        assert!(read.view() == tree && read.view() == Compact::of(&tree).view(), "{tree}");
        assert_eq!([read.view() == other, read.view() == made.view()], [tree == other; 2]);
        assert_eq!(diff(read.view(), made.view()), json_patch::diff(&tree, &other));
        let paths = ["a.b", "b", "é.a"];
        assert!(read.view().compact_part(&paths).view() == read.view().part(&paths), "{tree}");
        assert_eq!(read.view().to_json(), crate::api::object::canonical_json(tree.clone()));
        let mut merged = tree.clone();
        json_patch::merge(&mut merged, &other);
        assert!(read.merged(&other).view() == merged, "{tree} with {other}");
    }
}

#[test]
fn a_stored_object_is_read_at_any_size_and_without_managed_fields() {
    let maps = vec!["{}"; 200_000].join(",");
    let text = format!(r#"{{"metadata": {{"name": "a", "managedFields": []}}, "maps": [{maps}]}}"#);
    assert!(serde_json::from_str::<Bounded<false>>(&text).is_err());
    let Stored(stored) = serde_json::from_str(&text).unwrap();
    let edited = stored.with_metadata(|outline| outline["metadata"]["uid"] = Value::Null);
    assert_eq!(edited.outline(), json!({"metadata": {"name": "a", "uid": null}}));
    assert_eq!(edited.view().field("maps").items().len(), 200_000);
}

#[test]
fn each_key_of_a_large_map_is_found() {
    let tree: Value = (0..100).map(|number| (number.to_string(), number)).collect();
    let compact = Compact::of(&tree);
    assert!((0..100).all(|number| compact.view().field(&number.to_string()) == json!(number)));
    assert!(compact.view().get("100").is_none());
}

#[test]
fn a_part_has_what_lies_at_its_paths_and_on_the_way() {
    let tree = json!({"a": {"b": {"c": 1}, "bb": 2}, "a.b": 3, "list": [{"x": 4}], "d": {"e": 5}});
    let compact = Compact::of(&tree);
    assert_eq!(
        compact.view().part(&["a.b", "list.y", "d.absent"]),
        json!({"a": {"b": {"c": 1}}, "a.b": 3, "list": [{"x": 4}], "d": {}})
    );
    assert_eq!(compact.view().part(&["a.b", ""]), tree);
}
