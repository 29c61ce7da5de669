//! Networks in CIDR notation.

use std::any::Any;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::ip::{self, IP};
use super::string_format::go_quote;
use super::{Cost, Invocation, Overload, SCAN, function, method, scan_first};
use crate::cel::budget::scan_cost;
use crate::cel::error::{EvalError, Result};
use crate::cel::types::Type;
use crate::cel::value::{Opaque, Value};

const NAME: &str = "net.CIDR";
pub(super) const CIDR: Type = Type::Opaque(NAME);

pub(super) fn overloads() -> Vec<Overload> {
    use Type::{Bool, Int, String};
    vec![
        function("cidr", [String], CIDR, |call| Cidr::parse(call.str(0)?).map(Value::opaque))
            .cost(SCAN),
        function("isCIDR", [String], Bool, |call| Ok(Cidr::parse(call.str(0)?).is_ok().into()))
            .cost(SCAN),
        function("string", [CIDR], String, |call| {
            let Cidr { address, prefix } = network(call, 0)?;
            Ok(format!("{address}/{prefix}").into())
        }),
        method("containsIP", [CIDR, IP], Bool, contains_ip).cost(Cost::Priced(ip_cost)),
        method("containsIP", [CIDR, String], Bool, contains_ip).cost(Cost::ByOverload {
            resolved: |both| ip_cost(both) + scan_first(&both[1..]),
            unresolved: ip_cost,
        }),
        method("containsCIDR", [CIDR, CIDR], Bool, contains_cidr).cost(Cost::Priced(cidr_cost)),
        method("containsCIDR", [CIDR, String], Bool, contains_cidr).cost(Cost::ByOverload {
            resolved: |both| cidr_cost(both) + scan_first(&both[1..]),
            unresolved: cidr_cost,
        }),
        method("ip", [CIDR], IP, |call| Ok(Value::opaque(network(call, 0)?.address))),
        method("masked", [CIDR], CIDR, |call| Ok(Value::opaque(network(call, 0)?.masked()))),
        method("prefixLength", [CIDR], Int, |call| Ok(Value::Int(network(call, 0)?.prefix.into()))),
    ]
}

fn ip_cost(arguments: &[Value<'_>]) -> u64 {
    scan_cost(2 * arguments[0].cost_size())
}

fn cidr_cost(arguments: &[Value<'_>]) -> u64 {
    ip_cost(arguments) + scan_first(arguments) + 1
}

fn network(call: &Invocation<'_, '_>, index: usize) -> Result<Cidr> {
    match call.arguments[index].as_str() {
        Some(text) => Cidr::parse(text),
        None => call.opaque(index).copied(),
    }
}

fn contains_ip<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let address = match call.arguments[1].as_str() {
        Some(text) => ip::parse(text)?,
        None => *call.opaque(1)?,
    };
    Ok(network(call, 0)?.contains(address).into())
}

fn contains_cidr<'a>(call: &mut Invocation<'_, 'a>) -> Result<Value<'a>> {
    let (outer, inner) = (network(call, 0)?, network(call, 1)?);
    Ok((outer.prefix <= inner.prefix && outer.contains(inner.address)).into())
}

/// An address and a prefix length. The bits after the prefix are kept as they were written.
#[derive(Clone, Copy, PartialEq)]
struct Cidr {
    address: IpAddr,
    prefix: u32,
}

impl Cidr {
    fn parse(text: &str) -> Result<Self> {
        const SUMMARY: &str = "network address parse error during conversion from string";
        let parsed = text.rsplit_once('/').and_then(|(address, length)| {
            let (address, prefix) = (address.parse::<IpAddr>().ok()?, length.parse::<u32>().ok()?);
            let valid =
                prefix.to_string() == length && prefix <= if address.is_ipv4() { 32 } else { 128 };
            valid.then_some(Self { address, prefix })
        });
        match parsed {
            Some(cidr) if ip::is_mapped(cidr.address) => {
                let problem = format!("IPv4-mapped IPv6 address {} is not allowed", go_quote(text));
                Err(EvalError::about(SUMMARY, problem))
            }
            Some(cidr) => Ok(cidr),
            None => Err(EvalError::about(SUMMARY, go_quote(text))),
        }
    }

    fn masked(self) -> Self {
        let address = match self.address {
            IpAddr::V4(ip) => {
                (ip & !Ipv4Addr::from_bits(u32::MAX.unbounded_shr(self.prefix))).into()
            }
            IpAddr::V6(ip) => {
                (ip & !Ipv6Addr::from_bits(u128::MAX.unbounded_shr(self.prefix))).into()
            }
        };
        Self { address, ..self }
    }

    fn contains(self, address: IpAddr) -> bool {
        Self { address, ..self }.masked() == self.masked()
    }
}

impl Opaque for Cidr {
    fn type_name(&self) -> &'static str {
        NAME
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn cost_size(&self) -> u64 {
        self.prefix.div_ceil(8).into()
    }
}
