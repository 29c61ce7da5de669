//! IP addresses.

use std::any::Any;
use std::net::IpAddr;

use super::string_format::go_quote;
use super::{DOUBLE_SCAN, Invocation, Overload, SCAN, function, method};
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Value};

const NAME: &str = "net.IP";
pub(super) const IP: Type = Type::Opaque(NAME);

pub(super) fn overloads() -> Vec<Overload> {
    vec![
        function("ip", [Type::String], IP, |call| parse(call.str(0)?).map(Value::opaque))
            .cost(SCAN),
        function("isIP", [Type::String], Type::Bool, |call| Ok(parse(call.str(0)?).is_ok().into()))
            .cost(SCAN),
        function("ip.isCanonical", [Type::String], Type::Bool, |call| {
            let text = call.str(0)?;
            Ok((parse(text)?.to_string() == text).into())
        })
        .cost(DOUBLE_SCAN),
        function("string", [IP], Type::String, |call| {
            Ok(call.opaque::<IpAddr>(0)?.to_string().into())
        }),
        method("family", [IP], Type::Int, |call| {
            Ok(Value::Int(if call.opaque::<IpAddr>(0)?.is_ipv4() { 4 } else { 6 }))
        }),
        method("isUnspecified", [IP], Type::Bool, |call| test(call, |ip| ip.is_unspecified())),
        method("isLoopback", [IP], Type::Bool, |call| test(call, |ip| ip.is_loopback())),
        method("isLinkLocalMulticast", [IP], Type::Bool, |call| {
            test(call, is_link_local_multicast)
        }),
        method("isLinkLocalUnicast", [IP], Type::Bool, |call| test(call, is_link_local_unicast)),
        method("isGlobalUnicast", [IP], Type::Bool, |call| test(call, is_global_unicast)),
    ]
}

/// Kubernetes refuses zones, leading zeros and IPv4-mapped addresses: parsers disagree on them.
pub(super) fn parse(text: &str) -> Result<IpAddr> {
    let refuse = |before: &str, after: &str| {
        let quoted = go_quote(text);
        Err(EvalError::quoting(format!("{before} {after}"), format!("{before} {quoted} {after}")))
    };
    let (address, zone) = text.split_once('%').unwrap_or((text, ""));
    match address.parse() {
        Ok(IpAddr::V6(_)) if !zone.is_empty() => {
            refuse("IP address", "with zone value is not allowed")
        }
        Ok(ip) if address == text && is_mapped(ip) => {
            refuse("IPv4-mapped IPv6 address", "is not allowed")
        }
        Ok(ip) if address == text => Ok(ip),
        _ => refuse("IP Address", "parse error during conversion from string"),
    }
}

pub(super) fn is_mapped(ip: IpAddr) -> bool {
    ip.to_canonical() != ip
}

fn test<'a>(call: &Invocation<'_, 'a>, holds: fn(IpAddr) -> bool) -> Result<Value<'a>> {
    Ok(holds(*call.opaque(0)?).into())
}

fn is_link_local_multicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => matches!(ip.octets(), [224, 0, 0, _]),
        IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// Private ranges count as global.
fn is_global_unicast(ip: IpAddr) -> bool {
    let is_broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    !(is_broadcast
        || ip.is_unspecified()
        || ip.is_loopback()
        || ip.is_multicast()
        || is_link_local_unicast(ip))
}

impl Opaque for IpAddr {
    fn type_name(&self) -> &'static str {
        NAME
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn cost_size(&self) -> u64 {
        if self.is_ipv4() { 4 } else { 16 }
    }
}
