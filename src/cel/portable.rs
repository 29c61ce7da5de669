//! The part of a match condition that the API server can test before it calls a webhook.
//!
//! The result is false only where the condition is. It never fails, and it uses only what Kubernetes
//! 1.30 has: comparisons of paths with constants. Anything else, and a missing field, counts as "may hold".

use ::cel::common::ast::{Expr, IdedExpr, LiteralValue, operators};
use serde_json::{Value as Json, json};

use super::syntax;

const GROUPS: [&str; 3] = ["request", "userInfo", "groups"];
/// The API server may show its conditions another group and version than it sends, so those are not here.
const REQUEST_STRINGS: [&str; 7] = [
    "operation",
    "name",
    "namespace",
    "subResource",
    "userInfo.username",
    "kind.kind",
    "resource.resource",
];

/// `None` if the API server can rule nothing out. The new object counts only if it `sees_object`.
pub(crate) fn portable_part(condition: &str, sees_object: bool) -> Option<String> {
    let part = syntax::parse(condition, true, |syntax| {
        Ok(Reader { sees_object }.may_be(true, &syntax.root))
    });
    part.ok().flatten()
}

struct Reader {
    sees_object: bool,
}

/// The fields from an input to a value.
struct Path {
    keys: Vec<String>,
    /// What `orValue` gives if it is absent.
    default: Option<Json>,
}

impl Reader {
    /// CEL that is true wherever `expr` gives the `wanted` result, or fails.
    fn may_be(&self, wanted: bool, expr: &IdedExpr) -> Option<String> {
        let Expr::Call(call) = &expr.expr else { return None };
        let (is_positive, guard, test) =
            match (call.func_name.as_str(), call.target.as_deref(), &call.args[..]) {
                (operators::LOGICAL_NOT, _, [operand]) => return self.may_be(!wanted, operand),
                (name @ (operators::LOGICAL_AND | operators::LOGICAL_OR), _, operands) => {
                    let parts = operands.iter().map(|operand| self.may_be(wanted, operand));
                    let (parts, mark) = if (name == operators::LOGICAL_AND) == wanted {
                        (parts.flatten().collect::<Vec<_>>(), " && ")
                    } else {
                        (parts.collect::<Option<_>>()?, " || ")
                    };
                    return (!parts.is_empty()).then(|| format!("({})", parts.join(mark)));
                }
                (name @ (operators::EQUALS | operators::NOT_EQUALS), _, [left, right]) => {
                    let (path, value) = self
                        .path(left)
                        .zip(constant(right))
                        .or_else(|| self.path(right).zip(constant(left)))?;
                    let (guard, text) = path.fits(&value).then(|| path.value())?;
                    (name == operators::EQUALS, guard, format!("{text} == {value}"))
                }
                (operators::IN, _, [item, holder]) => {
                    let (guard, test) = self.membership(item, holder)?;
                    (true, guard, test)
                }
                (name @ ("startsWith" | "endsWith" | "contains"), Some(subject), [part]) => {
                    let part = constant(part).filter(Json::is_string)?;
                    let (guard, text) = self.path(subject).filter(Path::is_string)?.value();
                    (true, guard, format!("{text}.{name}({part})"))
                }
                ("has", None, [subject]) | ("hasValue", Some(subject), []) => {
                    let path = self
                        .path(subject)
                        .filter(|it| it.keys.len() > 1 && it.default.is_none())?;
                    let holder =
                        &path.keys[..if call.target.is_some() { 1 } else { path.keys.len() - 1 }];
                    (true, presence(holder), presence(&path.keys))
                }
                _ => return None,
            };
        let negation = if is_positive == wanted { "" } else { "!" };
        Some(if guard == "true" {
            format!("{negation}({test})")
        } else {
            format!("(!({guard}) || {negation}({test}))")
        })
    }

    /// A path among constants, or a constant among the user's groups or the keys of labels.
    fn membership(&self, item: &IdedExpr, holder: &IdedExpr) -> Option<(String, String)> {
        if let Expr::List(list) = &holder.expr {
            let values: Vec<_> = list
                .elements
                .iter()
                .map(|it| constant(it).filter(Json::is_string))
                .collect::<Option<_>>()?;
            let (guard, text) = self.path(item).filter(|it| it.fits(&json!("")))?.value();
            return Some((guard, format!("{text} in {}", json!(values))));
        }
        let key = constant(item).filter(Json::is_string)?;
        let path = self.path(holder).filter(|it| it.keys == GROUPS || it.is_string_map(3))?;
        let (guard, text) = path.value();
        Some((guard, format!("{key} in {text}")))
    }

    fn path(&self, expr: &IdedExpr) -> Option<Path> {
        let mut path = match &expr.expr {
            Expr::Call(call) if call.func_name == "orValue" => {
                let default = match &call.args.first()?.expr {
                    Expr::List(list) if list.elements.is_empty() => json!([]),
                    Expr::Map(map) if map.entries.is_empty() => json!({}),
                    _ => constant(call.args.first()?)?,
                };
                Path { keys: keys(call.target.as_deref()?)?, default: Some(default) }
            }
            _ => Path { keys: keys(expr)?, default: None },
        };
        let is_readable = match path.keys[0].as_str() {
            "request" => {
                path.keys == GROUPS || REQUEST_STRINGS.contains(&path.keys[1..].join(".").as_str())
            }
            "object" => self.sees_object,
            name => name == "oldObject",
        };
        // A default of another type would not compile there, so its place is treated as unknown.
        let is_collection = path.keys == GROUPS || path.is_string_map(3);
        let is_string = path.is_string();
        path.default.take_if(|it| {
            if is_collection {
                it.is_array() != (path.keys == GROUPS) || !(it.is_array() || it.is_object())
            } else {
                is_string && !it.is_string()
            }
        });
        (is_readable && path.keys.len() > 1).then_some(path)
    }
}

impl Path {
    /// Whether it is in or at an object's labels or annotations, and has this `length`.
    fn is_string_map(&self, length: usize) -> bool {
        self.keys.len() == length
            && self.keys[1] == "metadata"
            && ["labels", "annotations"].contains(&self.keys[2].as_str())
    }

    fn is_string(&self) -> bool {
        self.keys[0] == "request" && self.keys != GROUPS
            || self.is_string_map(4)
            || matches!(&self.keys[1..], [metadata, name] if metadata == "metadata" && ["name", "namespace"].contains(&name.as_str()))
    }

    /// Whether the API server's checker lets it be compared with the constant.
    fn fits(&self, constant: &Json) -> bool {
        self.keys[0] != "request" || self.is_string() && constant.is_string()
    }

    /// The condition under which it can be read, and the CEL that reads it.
    fn value(&self) -> (String, String) {
        match &self.default {
            Some(default) => {
                (presence(&self.keys[..1]), format!("{}.orValue({default})", optional(&self.keys)))
            }
            None => (presence(&self.keys), format!("{}.value()", optional(&self.keys))),
        }
    }
}

fn keys(expr: &IdedExpr) -> Option<Vec<String>> {
    let (holder, key) = match &expr.expr {
        Expr::Ident(name) => return Some(vec![name.clone()]),
        Expr::Select(select) => (&*select.operand, select.field.clone()),
        Expr::Call(call)
            if [operators::OPT_SELECT, operators::INDEX, operators::OPT_INDEX]
                .contains(&&*call.func_name) =>
        {
            (call.args.first()?, constant(call.args.get(1)?)?.as_str()?.to_owned())
        }
        _ => return None,
    };
    Some([keys(holder)?, vec![key]].concat())
}

fn constant(expr: &IdedExpr) -> Option<Json> {
    match &expr.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner().into()),
        Expr::Literal(LiteralValue::Boolean(value)) => Some((*value.inner()).into()),
        Expr::Literal(LiteralValue::Int(number)) => Some((*number.inner()).into()),
        _ => None,
    }
}

/// `namespace` is a reserved word, which only some versions take as a field. So keys are quoted.
fn optional(keys: &[String]) -> String {
    let steps = keys[1..].iter().map(|key| format!("[?{}]", json!(key)));
    format!("dyn({}){}", keys[0], steps.collect::<String>())
}

fn presence(keys: &[String]) -> String {
    match keys {
        [root] if root == "request" => "true".to_owned(),
        [root] => format!("{root} != null"),
        _ if keys[0] == "request" => format!("{}.hasValue()", optional(keys)),
        _ => format!("{} != null && {}.hasValue()", keys[0], optional(keys)),
    }
}
