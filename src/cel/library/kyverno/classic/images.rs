//! The variable `images` of a ClusterPolicy. Its defaults differ from those of `image()`: the registry
//! is `docker.io`, and a short name gets no `library/`.

use std::fmt;

use serde_json::{Value as Json, json};

use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::secrets::json;
use crate::cel::value::Value;

pub(in crate::cel::library::kyverno) struct Reference<'t> {
    registry: &'t str,
    path: &'t str,
    tag: &'t str,
    digest: &'t str,
}

impl<'t> Reference<'t> {
    pub(in crate::cel::library::kyverno) fn parse(text: &'t str) -> Result<Self> {
        let (name, digest) = text.split_once('@').unwrap_or((text, ""));
        let default_tag = if digest.is_empty() { "latest" } else { "" };
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.unwrap_or((name, default_tag));
        let is_host = |first: &str| {
            first == "localhost"
                || first.contains(|it: char| ".:".contains(it) || it.is_uppercase())
        };
        let (registry, path) =
            name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or(("docker.io", name));
        let is_part = |part: &str| {
            let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
            part.starts_with(is_plain) && part.chars().all(|it| is_plain(it) || "._-".contains(it))
        };
        if !path.split('/').all(is_part) || tag.is_empty() && digest.is_empty() {
            return Err(EvalError::new("invalid image reference"));
        }
        Ok(Self { registry, path, tag, digest })
    }

    fn to_json(&self, pointer: &str) -> Json {
        let Self { registry, path, tag, digest } = self;
        let fields = [
            ("registry", *registry),
            ("path", path),
            ("name", path.rsplit('/').next().unwrap_or(path)),
            ("tag", tag),
            ("digest", digest),
            ("reference", &self.to_string()),
            ("referenceWithTag", &format!("{registry}/{path}:{tag}")),
            ("jsonPointer", pointer),
        ];
        fields.into_iter().filter(|(_, text)| !text.is_empty()).collect()
    }
}

impl fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { registry, path, tag, digest } = self;
        match *digest {
            "" => write!(f, "{registry}/{path}:{tag}"),
            _ => write!(f, "{registry}/{path}@{digest}"),
        }
    }
}

/// The images of a Pod or a workload, by the kind of container and then its name.
pub(super) fn of<'a>(object: &Value<'a>, meter: &mut Meter) -> Result<Value<'a>> {
    let field = |holder: &Value<'a>, name: &str| match holder {
        Value::Map(map) => map.get(&name.into()).unwrap_or(Value::Null),
        _ => Value::Null,
    };
    let path = match field(object, "kind").as_str() {
        Some("Pod") => "spec",
        Some("CronJob") => "spec/jobTemplate/spec/template/spec",
        _ => "spec/template/spec",
    };
    let spec = path.split('/').fold(object.clone(), |holder, name| field(&holder, name));
    let mut images = json!({});
    for group in ["initContainers", "containers", "ephemeralContainers"] {
        let Value::List(containers) = field(&spec, group) else { continue };
        for (index, container) in containers.iter().enumerate() {
            let [name, image] = ["name", "image"].map(|key| field(&container, key));
            meter.charge(10)?;
            meter.allocate(name.byte_len() + 8 * image.byte_len())?;
            if let Some(image) = image.as_str().filter(|image| !image.trim().is_empty()) {
                images[group][name.as_str().unwrap_or_default()] =
                    Reference::parse(image)?.to_json(&format!("/{path}/{group}/{index}/image"));
            }
        }
    }
    json::parse(images.to_string().as_bytes(), meter)
}
