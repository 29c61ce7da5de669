//! PEM files. A policy sees what kinds of block there are, but not their content.

use super::{Invocation, Overload, encoding, input, parser, record, succeeds};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::Value;

pub(in crate::cel::library) struct Block<'t> {
    /// What follows `BEGIN`, such as `CERTIFICATE`.
    pub(in crate::cel::library) label: &'t str,
    pub(in crate::cel::library) der: Vec<u8>,
}

pub(super) fn overloads() -> Vec<Overload> {
    let block = Type::object("lanyard.PEMBlock", [("type", Type::String), ("size", Type::Int)]);
    let mut all = parser("pem", &Type::list(block), pem);
    all.extend(parser("isPEM", &Type::Bool, |call| succeeds(input(call, 0).and_then(blocks))));
    all
}

fn pem<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let records = blocks(input(call, 0)?)?.into_iter().map(|block| {
        record(
            [("type", block.label.to_owned().into()), ("size", block.der.len().into())],
            call.meter,
        )
    });
    Value::list(records.collect::<Result<_>>()?, call.meter)
}

/// At least one block. Text between blocks is ignored, but a broken block is an error.
pub(in crate::cel::library) fn blocks(text: &[u8]) -> Result<Vec<Block<'_>>> {
    let mut lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
    let mut blocks = Vec::new();
    while let Some(label) = lines.find_map(|line| boundary(line, "-----BEGIN ")) {
        let Some(der) = content(&mut lines, label) else {
            let number = blocks.len() + 1;
            return Err(EvalError::new(format!("PEM block {number} is malformed")));
        };
        blocks.push(Block { label, der });
    }
    if blocks.is_empty() {
        return Err(EvalError::new("no PEM block found"));
    }
    Ok(blocks)
}

fn boundary<'t>(line: &'t [u8], opening: &str) -> Option<&'t str> {
    let label = line.strip_prefix(opening.as_bytes())?.strip_suffix(b"-----")?;
    str::from_utf8(label).ok()
}

fn content<'t>(lines: impl Iterator<Item = &'t [u8]>, label: &str) -> Option<Vec<u8>> {
    let mut base64 = Vec::new();
    // Headers, such as those of an encrypted key, come first.
    for line in lines.skip_while(|line| line.contains(&b':')) {
        if let Some(closing) = boundary(line, "-----END ") {
            return (closing == label).then(|| encoding::decode(&base64))?;
        }
        base64.extend(line.trim_ascii_start());
    }
    None
}
