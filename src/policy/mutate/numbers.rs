//! Go writes a whole double without a fraction, so `60.0` fits an integer field and equals `60`.

use serde_json::Value;

pub(super) fn write_as_go_does(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|double| double.to_string().parse::<i64>().ok());
            if let Some(whole) = whole {
                *number = whole.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(write_as_go_does),
        Value::Object(fields) => fields.values_mut().for_each(write_as_go_does),
        _ => {}
    }
}
