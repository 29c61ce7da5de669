//! Reading a review, and saying what is wrong with one without quoting it.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};

use super::{API_VERSION, KIND, Request};
use crate::{
    api::object::without_value,
    compact::{Bounded, Compact, TOO_MANY_VALUES},
};

/// Far above a real uid, which is a UUID. It keeps a reply from growing with a bad request.
const MAX_UID_LENGTH: usize = 256;

/// Why a body is not an AdmissionReview.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(String);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<const WITH_MANAGED_FIELDS: bool> {
    api_version: String,
    kind: String,
    request: Request<Bounded<WITH_MANAGED_FIELDS>>,
}

pub(crate) fn read(body: &[u8]) -> Result<Request, Malformed> {
    read_as::<true>(body)
}

pub(crate) fn read_without_managed_fields(body: &[u8]) -> Result<Request, Malformed> {
    read_as::<false>(body)
}

fn read_as<const WITH: bool>(body: &[u8]) -> Result<Request, Malformed> {
    // One pass over all is quicker than one for each string.
    let text = str::from_utf8(body)
        .map_err(|error| Malformed(format!("not readable as JSON: {error}")))?;
    let Envelope::<WITH> { api_version, kind, request } =
        serde_json::from_str(text).map_err(|error| explain(body, &error))?;
    let request = request.map_objects(|object| object.0);
    let is_object = |value: &Compact| value.view().is_map() || value.is_null();
    let fault = if api_version != API_VERSION {
        format!("apiVersion: must be {API_VERSION}")
    } else if kind != KIND {
        format!("kind: must be {KIND}")
    } else if request.uid.is_empty() || request.uid.len() > MAX_UID_LENGTH {
        format!("request.uid: must have 1 to {MAX_UID_LENGTH} characters")
    } else if !is_object(&request.object) {
        "request.object: must be an object or null".to_owned()
    } else if !is_object(&request.old_object) {
        "request.oldObject: must be an object or null".to_owned()
    } else {
        return Ok(request);
    };
    Err(Malformed(fault))
}

fn explain(body: &[u8], error: &serde_json::Error) -> Malformed {
    if !error.is_data() {
        return Malformed(format!("not readable as JSON: {error}"));
    }
    if error.to_string().starts_with(TOO_MANY_VALUES) {
        return Malformed(TOO_MANY_VALUES.to_owned());
    }
    // Tracking the path is slow, so it waits until there is an error to explain.
    let mut reader = serde_json::Deserializer::from_slice(body);
    let place = match serde_path_to_error::deserialize::<_, Envelope<true>>(&mut reader) {
        Err(error) if error.path().iter().len() > 0 => format!("{}: ", error.path()),
        _ => String::new(),
    };
    Malformed(format!("{place}{}", without_value(error)))
}

/// Finds `request.uid` in a body that may be broken or cut off after it.
pub(crate) fn salvage_uid(body: &[u8]) -> Option<String> {
    let mut uid = None;
    let search = Search { path: &["request", "uid"], found: &mut uid };
    // An error is expected: what counts is how far the search got before it.
    let _ = search.deserialize(&mut serde_json::Deserializer::from_slice(body));
    uid.filter(|uid| uid.len() <= MAX_UID_LENGTH)
}

struct Search<'a> {
    path: &'a [&'a str],
    found: &'a mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Some(String::deserialize(reader)?);
            return Ok(());
        }
        reader.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match self.path {
                [next, path @ ..] if key == *next => {
                    return map.next_value_seed(Search { path, found: self.found });
                }
                _ => map.next_value::<IgnoredAny>()?,
            };
        }
        Ok(())
    }
}
