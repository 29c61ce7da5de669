//! References to container images, with Docker's defaults.

use std::any::Any;

use super::of_text;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::{Invocation, Overload, SCAN, function, method};
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Value};

const NAME: &str = "kyverno.image";
const IMAGE: Type = Type::Opaque(NAME);
const DOCKER_HUB: &str = "index.docker.io";

/// It has a tag or a digest: the digest wins where both are written.
#[derive(PartialEq, Eq)]
struct Image {
    registry: String,
    repository: String,
    tag: String,
    digest: String,
}

pub(super) fn overloads() -> Vec<Overload> {
    let mut all = of_text(["image", "parseImageReference"], &IMAGE, |call| {
        let image = Image::parse(call.str(0)?).map(Value::opaque);
        image.ok_or_else(|| EvalError::new("invalid image reference"))
    });
    all.extend([
        function("isImage", [Type::String], Type::Bool, |call| {
            Ok(Image::parse(call.str(0)?).is_some().into())
        })
        .cost(SCAN),
        method("containsDigest", [IMAGE], Type::Bool, |call| {
            Ok((!call.opaque::<Image>(0)?.digest.is_empty()).into())
        }),
        method("registry", [IMAGE], Type::String, |call| part(call, |image| &image.registry)),
        method("repository", [IMAGE], Type::String, |call| part(call, |image| &image.repository)),
        method("tag", [IMAGE], Type::String, |call| part(call, |image| &image.tag)),
        method("digest", [IMAGE], Type::String, |call| part(call, |image| &image.digest)),
        method("identifier", [IMAGE], Type::String, |call| {
            part(call, |image| if image.digest.is_empty() { &image.tag } else { &image.digest })
        }),
    ]);
    all
}

fn part<'a>(call: &Invocation<'_, 'a>, pick: fn(&Image) -> &String) -> Result<Value<'a>> {
    Ok(pick(call.opaque(0)?).clone().into())
}

impl Image {
    fn parse(text: &str) -> Option<Self> {
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, is_digest(digest).then_some(digest)?),
            None => (text, ""),
        };
        let (name, tag) =
            name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        let is_host = |first: &str| first == "localhost" || first.contains(['.', ':']);
        let (registry, repository) = match name.split_once('/') {
            Some(("docker.io", path)) => (DOCKER_HUB, path),
            Some((host, path)) if is_host(host) => (host, path),
            _ => (DOCKER_HUB, name),
        };
        let is_valid = is_spelt_with(tag, 128, "_-.")
            && is_spelt_with(repository, 255, "_-./")
            && !repository.contains(|letter: char| letter.is_ascii_uppercase())
            && is_authority(registry);
        let is_official = registry == DOCKER_HUB && !repository.contains('/');
        is_valid.then(|| Self {
            registry: registry.to_owned(),
            repository: format!("{}{repository}", if is_official { "library/" } else { "" }),
            tag: if digest.is_empty() { tag } else { "" }.to_owned(),
            digest: digest.to_owned(),
        })
    }
}

fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|hex| {
        hex.len() == 64 && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    })
}

/// A host, with or without a port.
fn is_authority(text: &str) -> bool {
    let port = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or_default().1;
    is_spelt_with(text, usize::MAX, "-._~!$&'()*+,;=:[]")
        && port.bytes().all(|digit| digit.is_ascii_digit())
}

/// Whether it has from one to `longest` letters, digits and `marks`.
fn is_spelt_with(text: &str, longest: usize, marks: &str) -> bool {
    (1..=longest).contains(&text.len())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
}

impl Opaque for Image {
    fn type_name(&self) -> &'static str {
        NAME
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn byte_len(&self) -> usize {
        self.registry.len() + self.repository.len()
    }
}
