//! Base64 and UTF-8.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};

use super::{Cost, Overload, function, scan_bytes};
use crate::cel::error::EvalError;
use crate::cel::types::Type;
use crate::cel::value::Value;

/// Like Go's decoder, it doesn't mind missing padding or stray bits at the end.
const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_padding_mode(DecodePaddingMode::Indifferent)
    .with_decode_allow_trailing_bits(true);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LENIENT);
pub(super) const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LENIENT);

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, Bytes, String};
    let encode = |input| {
        function("base64.encode", [input], String, |call| {
            Ok(STANDARD.encode(call.bytes(0)?).into())
        })
    };
    let all = [
        encode(Bytes),
        encode(String),
        function("base64.decode", [String], Bytes, |call| {
            let bytes = decode(call.bytes(0)?).map(Value::from);
            bytes.ok_or_else(|| EvalError::new("invalid base64"))
        }),
        function("isBase64", [String], Bool, |call| Ok(decode(call.bytes(0)?).is_some().into())),
        function("isUTF8", [Bytes], Bool, |call| Ok(str::from_utf8(call.bytes(0)?).is_ok().into())),
    ];
    all.map(|overload| overload.cost(Cost::Priced(|arguments| 1 + scan_bytes(arguments)))).into()
}

/// Decodes standard base64, which may be broken into lines.
pub(super) fn decode(text: &[u8]) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok().or_else(|| {
        let joined: Vec<u8> = text.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
        STANDARD.decode(joined).ok()
    })
}
