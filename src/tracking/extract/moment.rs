//! When an object was written, as far as the API server's own records tell.

use jiff::Timestamp;
use serde_json::Value;

use crate::api::{FIELD_MANAGER, object};

/// The times in an object have only seconds, so versions settle a tie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Moment {
    second: u32,
    pub(crate) version: u64,
    /// Whether the version is that of this very moment, and not of some later write.
    is_exact: bool,
}

impl Moment {
    pub(crate) fn exact(time: Timestamp, version: u64) -> Self {
        Self { second: time.as_second().try_into().unwrap_or_default(), version, is_exact: true }
    }

    /// The last write by one of the managers of these `fields`, which are JSON pointers. It is not
    /// before the creation. A write that only removes something leaves no time.
    pub(crate) fn of_write(object: &Value, fields: &[&str]) -> Self {
        let metadata = &object["metadata"];
        let wrote = |entry: &&Value| {
            let owns =
                |field: &&str| entry["fieldsV1"].pointer(field).is_some_and(Value::is_object);
            entry["subresource"].is_null() && fields.iter().any(owns)
        };
        let times = object::items(&metadata["managedFields"])
            .iter()
            .filter(wrote)
            .map(|entry| &entry["time"]);
        let latest = times.chain([&metadata["creationTimestamp"]]).map(object::text).max();
        let version = object::version(object).unwrap_or_default();
        let time = latest.and_then(|text| text.parse().ok()).unwrap_or_default();
        Self { is_exact: false, ..Self::exact(time, version) }
    }

    /// The last write by anyone but Lanyard. It needs the whole `managedFields`.
    pub(crate) fn of_edit(mut object: Value) -> Self {
        if let Some(Value::Array(entries)) = object.pointer_mut("/metadata/managedFields") {
            entries.retain(|entry| entry["manager"] != FIELD_MANAGER);
        }
        Self::of_write(&object, &[""])
    }

    pub(crate) fn time(self) -> Timestamp {
        Timestamp::from_second(self.second.into()).unwrap_or_default()
    }

    /// The same second, with a tie going to whatever it is compared with.
    pub(in crate::tracking) fn without_version(self) -> Self {
        Self { version: 0, ..self }
    }

    pub(in crate::tracking) fn may_be_after(self, other: Self) -> bool {
        self.second >= other.second && self.version > other.version
            || self.second > other.second && !other.is_exact
    }
}
