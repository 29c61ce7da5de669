//! JSON Web Tokens. The signature is not verified, so the claims say only what their writer wants.

use base64::Engine;

use super::encoding::URL_SAFE;
use super::{Invocation, Overload, input, json, parser, record, succeeds};
use crate::cel::budget::Meter;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::number::double_to_int;
use crate::cel::value::{Map, Timestamp, Value};

/// Fields that a token has if it has the claim.
const TIMES: [(&str, &str); 3] = [("expiresAt", "exp"), ("notBefore", "nbf"), ("issuedAt", "iat")];

pub(super) fn overloads() -> Vec<Overload> {
    let objects = ["header", "claims"].map(|name| (name, Type::map(Type::String, Type::Dyn)));
    let times = TIMES.map(|(name, _)| (name, Type::Timestamp));
    let mut all =
        parser("jwt", &Type::object("lanyard.JWT", objects.into_iter().chain(times)), jwt);
    all.extend(parser("isJWT", &Type::Bool, |call| succeeds(jwt(call))));
    all
}

fn jwt<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    parse(input(call, 0)?, call.meter)
}

/// The claim `exp`, in Unix seconds.
pub(super) fn expiry(text: &[u8], meter: &mut Meter) -> Option<i64> {
    let Ok(Value::Map(token)) = parse(text, meter) else { return None };
    let Value::Timestamp(time) = token.get(&"expiresAt".into())? else { return None };
    Some(time.seconds())
}

fn parse<'a>(text: &[u8], meter: &mut Meter) -> Result<Value<'a>> {
    let parts: Vec<_> = text.trim_ascii().splitn(4, |byte| *byte == b'.').collect();
    let [header, claims, signature] = parts[..] else {
        return Err(invalid("it does not have three parts"));
    };
    let header = object(header, "the header", meter)?;
    let claims = object(claims, "the payload", meter)?;
    if URL_SAFE.decode(signature).is_err() {
        return Err(invalid("the signature is not base64url"));
    }
    let mut fields = Vec::new();
    for (field, claim) in TIMES {
        if let Some(value) = claims.get(&claim.into()) {
            let seconds = value.as_double().and_then(double_to_int);
            let time = seconds.and_then(|seconds| Timestamp::from_seconds(seconds).ok());
            let time = time.ok_or_else(|| invalid(&format!("{claim} is not a time")))?;
            fields.push((field, Value::Timestamp(time)));
        }
    }
    fields.extend([("header", Value::Map(header)), ("claims", Value::Map(claims))]);
    record(fields, meter)
}

fn object(part: &[u8], name: &str, meter: &mut Meter) -> Result<Map<'static>> {
    let text = URL_SAFE.decode(part).map_err(|_| invalid(&format!("{name} is not base64url")))?;
    match json::parse(&text, meter) {
        Ok(Value::Map(object)) => Ok(object),
        Err(error) if error.cancels() => Err(error),
        _ => Err(invalid(&format!("{name} is not a JSON object"))),
    }
}

fn invalid(problem: &str) -> EvalError {
    EvalError::new(format!("invalid JWT: {problem}"))
}
