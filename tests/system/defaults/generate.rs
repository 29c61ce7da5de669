//! Objects of every built-in kind, made from its schema. Few are valid, and none need be.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub(super) static KINDS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../src/api/schema/built_in/kinds.json")).unwrap()
});
static SHAPES: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../src/api/schema/built_in/shapes.json")).unwrap()
});

const DIGEST: &str = "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const IMAGES: &str = "nginx nginx:latest nginx:1 host:5000/a/b [::1]:80/a_b Upper/a a/Upper {IMAGE} \
    a:latest@sha256:0 a: a--b.c/d__e";
const AMOUNTS: &str = "0 1 0.5 250m 0.0001 1500u 1e3 1e-4 128Mi 0.1Gi 1G 1.0001Ki 1536Mi";
const RESOURCES: [&str; 4] = ["cpu", "memory", "hugepages-2Mi", "example.com/a"];
/// The values on which another field's default depends.
const WORDS: [(&str, &str); 8] = [
    ("ServiceSpec.type", "ClusterIP NodePort LoadBalancer ExternalName"),
    ("ServiceSpec.sessionAffinity", "None ClientIP"),
    ("Strategy.type", "RollingUpdate OnDelete"),
    ("LimitRangeItem.type", "Container Container Pod"),
    ("Subject.kind", "User Group ServiceAccount"),
    ("Container.restartPolicy", "Always"),
    (".allocationMode", "ExactCount All"),
    (".kind", "Widget"),
];
/// Without these an object is invalid, and `check` does not follow what decoding makes of it.
const NEEDED: [&str; 8] = [
    ".policies",
    "Conversion.clientConfig",
    ".PodSpec.containers",
    ".PolicyRule.verbs",
    "SetSpec.selector",
    "DeploymentSpec.selector",
    ".template",
    ".jobTemplate",
];
/// The first gets the time of day. `check` does not know which zeros the second drops.
const LEFT_OUT: [&str; 2] = [".Device.taints", ".claimRef"];

/// For an even `round`, most structs are there and most of their scalars are not.
pub(super) fn object(kind: &Value, round: u64) -> Value {
    let (structs, scalars) = match round {
        0 => (1.0, 0.0),
        1 => (0.0, 0.0),
        _ if round.is_multiple_of(2) => (0.7, 0.2),
        _ => (0.5, 0.6),
    };
    let mut generator = Generator { random: Rng::with_seed(round), structs, scalars };
    let mut object = generator.value(&json!({"named": kind["shape"]}), "", 0).unwrap();
    (object["apiVersion"], object["kind"]) = (kind["apiVersion"].clone(), kind["kind"].clone());
    object.as_object_mut().unwrap().remove("status");
    object
}

struct Generator {
    random: Rng,
    /// The chances of a field.
    structs: f32,
    scalars: f32,
}

impl Generator {
    fn word(&mut self, words: &str) -> String {
        self.random.choice(words.split(' ').collect::<Vec<_>>()).unwrap().to_owned()
    }

    /// `at` is the type and the field.
    fn value(&mut self, shape: &Value, at: &str, depth: usize) -> Option<Value> {
        if let Some(name) = shape["named"].as_str() {
            return match name {
                "meta.v1.ObjectMeta" if self.random.bool() => Some(json!({})),
                "meta.v1.ObjectMeta" => Some(json!({"labels": {"depth": depth.to_string()}})),
                _ if name.ends_with("JSONSchemaProps") || name.ends_with("RawExtension") => None,
                _ if SHAPES[name].is_object() => self.value(&SHAPES[name], name, depth),
                _ => self.value(&SHAPES[name], at, depth),
            };
        }
        if let Some(item) = shape["list"].get(0) {
            let is_needed = self.scalars == 0.0 || NEEDED.iter().any(|end| at.ends_with(end));
            let length = self.random.usize(usize::from(is_needed)..3);
            return (0..length).map(|_| self.value(item, at, depth)).collect();
        }
        if let Some(entry) = shape["map"].get("others").filter(|entry| *entry != "any") {
            let mut keys = RESOURCES.to_vec();
            keys.retain(|_| self.random.bool());
            return keys.iter().map(|&key| Some((key, self.value(entry, at, depth)?))).collect();
        }
        if shape["map"].is_object() {
            return Some(self.fields(&shape["map"]["fields"], at, depth).into());
        }
        let is_zero = self.random.u8(..5) == 0;
        Some(match shape.as_str()? {
            "string" if is_zero => json!(""),
            "string" if at.ends_with("Container.image") => {
                json!(self.word(IMAGES) + if self.random.u8(..4) == 0 { DIGEST } else { "" })
            }
            "string" => {
                let words = WORDS.iter().find(|(end, _)| at.ends_with(end));
                json!(self.word(words.map_or("a b", |(_, words)| words)))
            }
            "int32" | "int64" | "scalar" => json!(if is_zero { 0 } else { self.random.u8(1..9) }),
            "boolean" => json!(self.random.bool()),
            "quantity" => json!(self.word(AMOUNTS)),
            _ => return None,
        })
    }

    fn fields(&mut self, shapes: &Value, name: &str, depth: usize) -> Map<String, Value> {
        let mut fields = Map::new();
        for (key, shape) in shapes.as_object().into_iter().flatten() {
            let at = format!("{name}.{key}");
            let inner = shape["list"].get(0).unwrap_or(shape);
            let is_struct = inner["named"].as_str().is_some_and(|it| SHAPES[it].is_object());
            let chance = match name {
                _ if key == "spec" || NEEDED.iter().any(|end| at.ends_with(end)) => 1.0,
                _ if LEFT_OUT.iter().any(|end| at.ends_with(end)) => 0.0,
                "core.v1.Volume" if self.structs < 1.0 => 0.05,
                _ if is_struct => self.structs,
                _ => self.scalars,
            };
            if self.random.f32() < chance
                && let Some(value) = self.value(shape, &at, depth + 1)
            {
                fields.insert(key.clone(), value);
            }
        }
        fields
    }
}
