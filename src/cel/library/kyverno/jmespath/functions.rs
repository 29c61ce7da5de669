//! The functions of a query: their names, and those on lists and maps.

use std::cmp::Ordering;

use super::{Query, Search, arithmetic, number, strings, time};
use crate::cel::budget::scan_cost;
use crate::cel::error::{EvalError, Result};
use crate::cel::library::kyverno::classic::to_text;
use crate::cel::value::{List, Map, Value};

/// The names, by the number of their arguments.
const FUNCTIONS: [&str; 5] = [
    "time_now time_now_utc",
    "abs avg base64_decode base64_encode ceil floor image_normalize keys length max md5 min \
     parse_json parse_yaml path_canonicalize reverse sha1 sha256 sort sum time_to_cron time_utc \
     to_array to_boolean to_lower to_number to_string to_upper type values x509_decode",
    "add compare contains divide ends_with equal_fold join label_match lookup map max_by min_by \
     modulo multiply object_from_lists pattern_match regex_match round semver_compare sort_by \
     split starts_with subtract time_add time_after time_before time_diff time_parse \
     time_truncate trim trim_prefix truncate",
    "items regex_replace_all regex_replace_all_literal replace_all time_between time_since",
    "replace",
];

/// Fails unless a query may call this function with so many arguments.
pub(crate) fn check_call(name: &str, count: usize) -> Result<(), String> {
    let has = |names: &&str| names.split(' ').any(|known| known == name);
    let cause = match name {
        "merge" | "not_null" if count > 0 => return Ok(()),
        _ if FUNCTIONS.get(count).is_some_and(has) => return Ok(()),
        _ if FUNCTIONS.iter().any(has) => "has the wrong number of arguments",
        "random" => "is not supported: a request must get the same answer each time",
        "is_external_url" => "is not supported: it asks a name server",
        _ => "is not a function of JMESPath",
    };
    Err(format!("`{name}` {cause}"))
}

pub(super) fn wrong_type() -> EvalError {
    EvalError::new("an argument has the wrong type")
}

impl<'a> Search<'_, 'a> {
    pub(super) fn call(
        &mut self,
        name: &str,
        arguments: &[Query],
        current: &Value<'a>,
    ) -> Result<Value<'a>> {
        check_call(name, arguments.len())
            .map_err(|cause| EvalError::quoting("invalid call in JMESPath", cause))?;
        let mut values = Vec::new();
        let mut reference = None;
        for argument in arguments {
            match argument {
                Query::Reference(query) => reference = Some(&**query),
                plain => values.push(self.lenient(plain, current)?),
            }
        }
        self.meter.charge(scan_cost(values.iter().map(Value::cost_size).sum()))?;
        let result = match (reference, values.as_slice()) {
            (Some(query), [Value::List(list)]) => self.by(name, list, query),
            (Some(_), _) => Err(wrong_type()),
            (None, values) => self.apply(name, values),
        };
        let result = result.map_err(|it| if it.cancels() { it } else { it.within(name) })?;
        self.meter.allocate(result.byte_len())?;
        Ok(result)
    }

    /// The functions that run a query on each element.
    fn by(&mut self, name: &str, list: &List<'a>, query: &Query) -> Result<Value<'a>> {
        let keys = list.iter().map(|item| self.lenient(query, &item)).collect::<Result<_>>()?;
        match name {
            "map" => self.list(keys),
            "sort_by" | "min_by" | "max_by" => self.order(name, list, &keys),
            _ => Err(wrong_type()),
        }
    }

    /// Sorts, or picks an extreme. The keys must be all numbers or all strings.
    fn order(&mut self, name: &str, list: &List<'a>, keys: &[Value<'a>]) -> Result<Value<'a>> {
        if !keys.iter().all(|key| key.as_double().is_some())
            && !keys.iter().all(|key| key.as_str().is_some())
        {
            return Err(wrong_type());
        }
        self.meter.charge(keys.len() as u64)?;
        self.meter.read(keys.iter().map(Value::byte_len).sum::<usize>().saturating_mul(16))?;
        let mut sorted: Vec<_> = keys.iter().zip(list.iter()).collect();
        sorted.sort_by(|(one, _), (other, _)| {
            let numbers = one.as_double().zip(other.as_double());
            let order = numbers.map_or(Ordering::Equal, |(one, other)| one.total_cmp(&other));
            let order = order.then_with(|| one.as_str().cmp(&other.as_str()));
            if name.starts_with("max") { order.reverse() } else { order }
        });
        let mut items = sorted.into_iter().map(|(_, item)| item);
        if name.starts_with("sort") {
            return self.list(items.collect());
        }
        Ok(items.next().unwrap_or(Value::Null))
    }

    fn apply(&mut self, name: &str, arguments: &[Value<'a>]) -> Result<Value<'a>> {
        Ok(match (name, arguments) {
            ("length", [value @ (Value::String(_) | Value::List(_) | Value::Map(_))]) => {
                Value::Int(value.cost_size().cast_signed())
            }
            ("type", [value]) => type_name(value).into(),
            ("not_null", _) => {
                arguments.iter().find(|it| !it.is_null()).unwrap_or(&Value::Null).clone()
            }
            ("to_array", [list @ Value::List(_)]) => list.clone(),
            ("to_array", _) => self.list(arguments.to_vec())?,
            ("to_string", [value]) => to_text(value, self.meter)?,
            ("to_number", [value]) => {
                let parsed = value.as_double().or_else(|| value.as_str()?.parse().ok());
                parsed.map_or(Value::Null, number)
            }
            ("merge", _) => {
                let entries = arguments.iter().map(|value| match value {
                    Value::Map(map) => Ok(map.iter().collect::<Vec<_>>()),
                    _ => Err(wrong_type()),
                });
                Value::map(None, entries.collect::<Result<Vec<_>>>()?.concat(), self.meter)?
            }
            ("join", [Value::String(separator), Value::List(list)]) => {
                let mut parts = Vec::new();
                for item in list.iter() {
                    self.meter.allocate(item.byte_len() + separator.len())?;
                    parts.push(item.as_str().ok_or_else(wrong_type)?.to_owned());
                }
                parts.join(&**separator).into()
            }
            (_, [Value::List(list), rest @ ..]) => self.on_list(name, list, rest)?,
            (_, [Value::Map(map), rest @ ..]) => self.on_map(name, map, rest)?,
            _ if name.starts_with("time_") => time::call(name, arguments, self.now)?,
            _ => match arithmetic::call(name, arguments) {
                Some(result) => result?,
                None => strings::call(name, arguments, self.meter)?,
            },
        })
    }

    fn on_list(&mut self, name: &str, list: &List<'a>, rest: &[Value<'a>]) -> Result<Value<'a>> {
        match (name, rest) {
            ("contains", [wanted]) => list.contains(wanted, self.meter).map(Value::Bool),
            ("reverse", []) => self.list(list.iter().rev().collect()),
            ("sort" | "min" | "max", []) => {
                self.order(name, list, &list.iter().collect::<Vec<_>>())
            }
            ("avg", []) => {
                let numbers = list.iter().map(|item| item.as_double().ok_or_else(wrong_type));
                let count = Value::from(list.len()).as_double().unwrap_or_default();
                Ok(number(numbers.sum::<Result<f64>>()? / count))
            }
            ("sum", []) => {
                self.meter.charge(list.len() as u64)?;
                let first = list.get(0).ok_or_else(|| EvalError::new("the list is empty"))?;
                list.iter().skip(1).try_fold(first, |sum, item| self.apply("add", &[sum, item]))
            }
            ("lookup", [index]) => match index.as_double().map(number) {
                Some(Value::Int(index)) => {
                    Ok(index.try_into().ok().and_then(|it| list.get(it)).unwrap_or(Value::Null))
                }
                _ => Err(wrong_type()),
            },
            ("items", names) => {
                self.items(list.iter().enumerate().map(|(index, item)| (index.into(), item)), names)
            }
            ("object_from_lists", [Value::List(values)]) => {
                let entries = list.iter().enumerate().map(|(index, key)| {
                    let key = self.text(strings::spell(&key)?)?;
                    Ok((key, values.get(index).unwrap_or(Value::Null)))
                });
                Value::map(None, entries.collect::<Result<_>>()?, self.meter)
            }
            _ => Err(wrong_type()),
        }
    }

    fn on_map(&mut self, name: &str, map: &Map<'a>, rest: &[Value<'a>]) -> Result<Value<'a>> {
        match (name, rest) {
            ("keys", []) => self.list(map.iter().map(|(key, _)| key).collect()),
            ("values", []) => self.list(map.iter().map(|(_, value)| value).collect()),
            ("lookup", [key @ Value::String(_)]) => Ok(map.get(key).unwrap_or(Value::Null)),
            ("items", names) => self.items(map.iter(), names),
            ("label_match", [Value::Map(labels)]) => {
                for (key, wanted) in map.iter() {
                    if !labels.get(&key).map_or(Ok(false), |it| it.equals(&wanted, self.meter))? {
                        return Ok(false.into());
                    }
                }
                Ok(true.into())
            }
            _ => Err(wrong_type()),
        }
    }

    fn items(
        &mut self,
        entries: impl Iterator<Item = (Value<'a>, Value<'a>)>,
        names: &[Value<'a>],
    ) -> Result<Value<'a>> {
        let [key_name @ Value::String(_), value_name @ Value::String(_)] = names else {
            return Err(wrong_type());
        };
        let items = entries.map(|(key, value)| {
            Value::map(None, vec![(key_name.clone(), key), (value_name.clone(), value)], self.meter)
        });
        Value::list(items.collect::<Result<_>>()?, self.meter)
    }
}

fn type_name(value: &Value<'_>) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::String(_) => "string",
        Value::List(_) => "array",
        Value::Map(_) => "object",
        _ => "number",
    }
}
