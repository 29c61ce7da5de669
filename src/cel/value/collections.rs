//! Lists and maps: a view of JSON, or built by an expression.

use std::cmp::Ordering;
use std::rc::Rc;

use super::{Value, depth_around};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::compact::View;

#[derive(Clone)]
pub(crate) enum List<'a> {
    Compact(View<'a>),
    Built(Rc<BuiltList<'a>>),
}

pub(crate) struct BuiltList<'a> {
    items: Vec<Value<'a>>,
    pub(super) depth: usize,
}

#[derive(Clone)]
pub(crate) enum Map<'a> {
    Compact(View<'a>),
    Built(Rc<BuiltMap<'a>>),
}

pub(crate) struct BuiltMap<'a> {
    /// Sorted by key, without duplicates.
    entries: Vec<(Value<'a>, Value<'a>)>,
    /// The type's name, if this is an object such as `JSONPatch{...}` rather than a map.
    object_name: Option<&'a str>,
    pub(super) depth: usize,
}

impl<'a> Value<'a> {
    pub(in crate::cel) fn list(items: Vec<Self>, meter: &mut Meter) -> Result<Self> {
        meter.allocate(size_of::<BuiltList>() + size_of_val(items.as_slice()))?;
        Self::metered_list(items)
    }

    /// A list whose memory was accounted for as it grew.
    pub(in crate::cel) fn metered_list(items: Vec<Self>) -> Result<Self> {
        let depth = depth_around(&items)?;
        Ok(Self::List(List::Built(Rc::new(BuiltList { items, depth }))))
    }

    /// A map, or with a name an object. Of two entries with the same key, the later one wins.
    pub(in crate::cel) fn map(
        object_name: Option<&'a str>,
        mut entries: Vec<(Self, Self)>,
        meter: &mut Meter,
    ) -> Result<Self> {
        meter.allocate(size_of::<BuiltMap>() + size_of_val(entries.as_slice()))?;
        for (key, _) in &entries {
            key.check_key()?;
            meter.read(key.byte_len())?;
        }
        entries.reverse();
        entries.sort_by(|(a, _), (b, _)| a.key_order(b));
        entries.dedup_by(|(a, _), (b, _)| a.key_order(b).is_eq());
        let depth = depth_around(entries.iter().map(|(_, value)| value))?;
        Ok(Self::Map(Map::Built(Rc::new(BuiltMap { entries, object_name, depth }))))
    }

    fn check_key(&self) -> Result<()> {
        if self.key_class().is_none() {
            let name = self.type_name();
            return Err(EvalError::new(format!("unsupported map key type: {name}")));
        }
        Ok(())
    }

    /// Keys of one class can be compared with each other.
    fn key_class(&self) -> Option<u8> {
        match self {
            Self::Bool(_) => Some(0),
            Self::Int(_) | Self::Uint(_) => Some(1),
            Self::Double(number) if !number.is_nan() => Some(1),
            Self::String(_) => Some(2),
            Self::Duration(_) => Some(3),
            Self::Timestamp(_) => Some(4),
            Self::Null => Some(5),
            _ => None,
        }
    }

    /// A total order on keys, in which `1`, `1u` and `1.0` are the same key.
    pub(in crate::cel) fn key_order(&self, other: &Value<'_>) -> Ordering {
        let classes = self.key_class().cmp(&other.key_class());
        classes.then_with(|| self.exact_order(other).unwrap_or(Ordering::Equal))
    }
}

impl<'a> List<'a> {
    #[inline]
    pub(in crate::cel) fn len(&self) -> usize {
        match self {
            Self::Compact(view) => view.items().len(),
            Self::Built(list) => list.items.len(),
        }
    }

    #[inline]
    pub(in crate::cel) fn get(&self, index: usize) -> Option<Value<'a>> {
        match self {
            Self::Compact(view) => view.item(index).map(Value::from_view),
            Self::Built(list) => list.items.get(index).cloned(),
        }
    }

    pub(in crate::cel) fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = Value<'a>> + ExactSizeIterator {
        (0..self.len()).map(|index| self.get(index).unwrap_or(Value::Null))
    }

    pub(in crate::cel) fn contains(&self, wanted: &Value<'_>, meter: &mut Meter) -> Result<bool> {
        for item in self.iter() {
            if wanted.equals(&item, meter)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<'a> Map<'a> {
    pub(in crate::cel) fn len(&self) -> usize {
        match self {
            Self::Compact(view) => view.entries().len(),
            Self::Built(map) => map.entries.len(),
        }
    }

    pub(in crate::cel) fn object_name(&self) -> Option<&'a str> {
        match self {
            Self::Compact(_) => None,
            Self::Built(map) => map.object_name,
        }
    }

    pub(in crate::cel) fn get(&self, key: &Value<'_>) -> Option<Value<'a>> {
        match self {
            Self::Compact(view) => view.get(key.as_str()?).map(Value::from_view),
            Self::Built(map) => {
                let found = map.entries.binary_search_by(|(k, _)| k.key_order(key));
                found.ok().map(|index| map.entries[index].1.clone())
            }
        }
    }

    pub(in crate::cel) fn iter(&self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let (view, built) = match self {
            Self::Compact(view) => (*view, [].iter()),
            Self::Built(map) => (View::null(), map.entries.iter()),
        };
        view.entries().map(|entry| entry.map(Value::from_view).into()).chain(built.cloned())
    }
}
