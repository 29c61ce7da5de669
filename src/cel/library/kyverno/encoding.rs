//! JSON, YAML, gzip and digests. No error quotes its input, which may come from a Secret.

use std::io::Read;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};

use super::of_text;
use crate::cel::budget::{Meter, scan_cost};
use crate::cel::error::{EvalError, Result};
use crate::cel::library::secrets::{input, json, parser};
use crate::cel::library::string_format::hex;
use crate::cel::library::{Invocation, Overload, SCAN, function};
use crate::cel::types::Type;
use crate::cel::value::{Value, drop_zero_fractions};

const MAX_UNPACKED_MIB: u64 = 8;

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bytes, Dyn, String};
    let all = [
        of_text(["md5", "hash.md5"], &String, |call| {
            Ok(hex(&md5::compute(call.bytes(0)?).0).into())
        }),
        of_text(["sha1", "hash.sha1"], &String, |call| {
            Ok(hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, call.bytes(0)?).as_ref()).into())
        }),
        of_text(["sha256", "hash.sha256"], &String, |call| {
            Ok(hex(digest(&SHA256, call.bytes(0)?).as_ref()).into())
        }),
        parser("json.unmarshal", &Dyn, |call| {
            json::parse_with_doubles(input(call, 0)?, call.meter)
        }),
        parser("yaml.parse", &Dyn, |call| {
            json::parse_with_doubles(yaml_as_json(input(call, 0)?)?.as_bytes(), call.meter)
        }),
        vec![
            function("json.marshal", [Dyn], String, |call| marshal(&call.arguments[0], call.meter)),
            function("json.encode", [Dyn], String, |call| marshal(&call.arguments[0], call.meter)),
            function("gzip.compress", [String], Bytes, compress).cost(SCAN),
            function("gzip.decompress", [Bytes], String, decompress).cost(SCAN),
        ],
    ];
    all.into_iter().flatten().collect()
}

/// The first document.
pub(super) fn yaml_as_json(text: &[u8]) -> Result<String> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    let documents: Vec<serde_json::Value> =
        serde_saphyr::from_slice_multiple_with_options(text, options)
            .map_err(|_| EvalError::new("invalid YAML"))?;
    Ok(documents.first().unwrap_or_default().to_string())
}

/// As Go writes it: with sorted keys, whole numbers without a fraction, and HTML's marks escaped.
pub(super) fn marshal<'a>(value: &Value<'_>, meter: &mut Meter) -> Result<Value<'a>> {
    let mut tree = value.to_json()?;
    tree.sort_all_objects();
    drop_zero_fractions(&mut tree);
    let text = tree.to_string();
    meter.charge(scan_cost(text.len() as u64))?;
    let escape = |text: String, mark| text.replace(mark, &format!("\\u{:04x}", u32::from(mark)));
    Ok(['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(text, escape).into())
}

fn compress<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    // The compressor's tables take about this much, however short the text is.
    call.meter.allocate(256 << 10)?;
    let mut packed = Vec::new();
    let outcome = GzEncoder::new(call.bytes(0)?, Compression::default()).read_to_end(&mut packed);
    outcome.map(|_| packed.into()).map_err(|_| EvalError::new("cannot compress"))
}

fn decompress<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (mut text, limit) = (Vec::new(), MAX_UNPACKED_MIB << 20);
    let outcome = MultiGzDecoder::new(call.bytes(0)?).take(limit + 1).read_to_end(&mut text);
    call.meter.allocate(text.len() + (32 << 10))?;
    if text.len() as u64 > limit {
        return Err(EvalError::new(format!("gzip data unpacks to over {MAX_UNPACKED_MIB} MiB")));
    }
    let text = outcome.ok().and_then(|_| String::from_utf8(text).ok());
    text.map(Value::from).ok_or_else(|| EvalError::new("invalid gzip data, or not UTF-8"))
}
