//! From a JMESPath query to CEL: plain CEL where that means the same, and else a call of `jmespath`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{
    super::logic::{enclose, quote},
    scope::Scope,
    template::Part,
    term::{Term, Type},
};
use crate::cel::jmespath::{Query, check_call};

const CALL: &str = "jmespath(";
/// What a query gets if it takes `request` as a whole.
const REQUEST_FIELDS: [&str; 8] =
    ["kind", "name", "namespace", "object", "oldObject", "operation", "resource", "userInfo"];

/// The names that a query starts with, and for `request` its fields.
type Roots = BTreeMap<String, BTreeSet<String>>;

/// A query in which each inner variable has become a `$name`.
struct Bound {
    text: String,
    values: Vec<(String, Term)>,
}

impl Scope {
    /// Without `data`, the query runs on the rule's variables.
    pub(super) fn query(&mut self, parts: &[Part], data: Option<&Term>) -> Result<Term, String> {
        let parts: Vec<_> = parts.iter().map(|part| self.moved_into_template(part)).collect();
        let Some(bound) = self.bind_variables(&parts)? else {
            return self.computed_query(&parts, data);
        };
        let query = Query::parse(&bound.text)?;
        let roots = inspect(&query)?;
        let depth = self.names.len();
        self.names
            .extend(bound.values.iter().map(|(name, term)| (format!("${name}"), term.clone())));
        let plain = self.plain(&query, data);
        self.names.truncate(depth);
        if let Some(term) = plain {
            return Ok(term);
        }
        let mut arguments = vec![quote(bound.text.trim()), self.data(data, &roots)?];
        if !bound.values.is_empty() {
            let entries =
                bound.values.iter().map(|(name, term)| format!("'{name}': {}", term.text));
            arguments.push(enclose("{", &entries.collect::<Vec<_>>(), "}"));
        }
        Ok(Term::new(enclose(CALL, &arguments, ")"), Type::Any))
    }

    /// For a rule that covers controllers. The name and the namespace stay the controller's own.
    fn moved_into_template(&self, part: &Part) -> Part {
        static PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"request\.(object|oldObject)\.(spec|metadata)(\.name(?:space)?(?-u:\b))?")
                .ok()
        });
        let (Part::Text(text), Some(path), true) = (part, PATH.as_ref(), self.has_controllers)
        else {
            return part.clone();
        };
        let moved = |found: &Captures<'_>| match (&found[1], found.get(3)) {
            (_, Some(_)) if &found[2] == "metadata" => found[0].to_owned(),
            (object, rest) => {
                let root = if object == "object" { self.pod_name() } else { "oldPod" };
                format!("{root}.{}{}", &found[2], rest.map_or("", |rest| rest.as_str()))
            }
        };
        Part::Text(path.replace_all(text, moved).into_owned())
    }

    /// Kyverno pastes an inner variable into the query, where a quote in its value would end the
    /// literal. Here the literal is put together outside the query. `None` if a variable is in none.
    fn bind_variables(&mut self, parts: &[Part]) -> Result<Option<Bound>, String> {
        let mut bound = Bound { text: String::new(), values: Vec::new() };
        // The open literal: its quote, where it starts, and its parts up to the last variable.
        let mut open: Option<(char, usize, Vec<Part>)> = None;
        for part in parts {
            let text = match (part, &mut open) {
                (Part::Text(text), _) => text,
                (Part::Variable(_), None) => return Ok(None),
                (Part::Variable(_), Some((mark, start, pieces))) => {
                    pieces.extend(unescaped(&bound.text.split_off(*start + 1), *mark));
                    pieces.push(part.clone());
                    continue;
                }
            };
            for next in text.chars() {
                let is_escaped = bound.text.ends_with('\\');
                match open.take_if(|(mark, ..)| *mark == next && !is_escaped) {
                    Some((mark, start, mut pieces)) if !pieces.is_empty() => {
                        pieces.extend(unescaped(&bound.text.split_off(start + 1), mark));
                        bound.text.pop();
                        self.bind_literal(&mut bound, mark, &pieces)?;
                        continue;
                    }
                    None if open.is_none() && "'\"`".contains(next) => {
                        open = Some((next, bound.text.len(), Vec::new()));
                    }
                    _ => {}
                }
                bound.text.push(next);
            }
        }
        Ok(Some(bound))
    }

    fn bind_literal(
        &mut self,
        bound: &mut Bound,
        mark: char,
        pieces: &[Part],
    ) -> Result<(), String> {
        let text = self.text(pieces)?;
        let value = match mark {
            '`' => Term::new(format!("json({})", text.text), Type::Any),
            _ => text,
        };
        let name = format!("v{}", bound.values.len() + 1);
        // A quoted name at the start of a path is a field too.
        let starts_path = mark == '"' && !bound.text.trim_end().ends_with('.');
        bound.text.extend([if starts_path { "@.$" } else { "$" }, &name]);
        bound.values.push((name, value));
        Ok(())
    }

    /// A query of which a variable gives a part of the syntax, as in `containers[{{elementIndex}}]`.
    fn computed_query(&mut self, parts: &[Part], data: Option<&Term>) -> Result<Term, String> {
        let sample = |filler: &str| {
            let pieces =
                parts.iter().map(|part| if let Part::Text(text) = part { text } else { filler });
            Query::parse(&pieces.collect::<String>())
        };
        let query = ["@", "0", "x"].into_iter().map(sample).find_map(Result::ok);
        let query = query.ok_or("the query is invalid, or a variable is too large a part of it")?;
        if query == Query::Current && data.is_none() {
            return Err("a query that is all in a variable is not supported".to_owned());
        }
        let arguments = [self.text(parts)?.text, self.data(data, &inspect(&query)?)?];
        Ok(Term::new(enclose(CALL, &arguments, ")"), Type::Any))
    }

    /// The `given` data, or else a map of the variables that the query names.
    fn data(&mut self, given: Option<&Term>, roots: &Roots) -> Result<String, String> {
        if let Some(given) = given {
            return Ok(given.settled().text);
        }
        // A name that nothing defines is a missing key, as in `a || ""`, unless all are such.
        let mut known: Vec<_> = roots
            .iter()
            .filter(|(name, _)| *name == "request" || self.root(name).is_ok())
            .collect();
        if known.is_empty() {
            known.extend(roots);
        }
        let mut entries = Vec::new();
        for (name, fields) in known {
            let source = if name == "request" {
                let fields = fields.iter().map(|field| {
                    Ok(format!(
                        "{}: {}",
                        quote(field),
                        self.request(field)?.lenient().settled().text
                    ))
                });
                enclose("{", &fields.collect::<Result<Vec<_>, String>>()?, "}")
            } else {
                self.root(name)?.settled().text
            };
            entries.push(format!("{}: {source}", quote(name)));
        }
        Ok(enclose("{", &entries, "}"))
    }
}

impl Term {
    /// For a call of `jmespath`, the optional that is empty where the call fails or gives null.
    pub(super) fn attempt(&self) -> Option<String> {
        let arguments =
            self.text.strip_prefix(CALL).filter(|_| self.ty == Type::Any && self.absence.is_none());
        arguments.map(|arguments| format!("jmespath.try({arguments}"))
    }
}

fn unescaped(text: &str, mark: char) -> Option<Part> {
    (!text.is_empty()).then(|| Part::Text(text.replace(&format!("\\{mark}"), &mark.to_string())))
}

/// Checks the query's calls, and finds what it reads.
fn inspect(query: &Query) -> Result<Roots, String> {
    let mut roots = Roots::new();
    visit(query, true, &mut roots)?;
    Ok(roots)
}

fn visit(query: &Query, is_at_root: bool, roots: &mut Roots) -> Result<(), String> {
    let is_request =
        |query: &Query| is_at_root && matches!(query, Query::Field(name) if name == "request");
    let (same_level, deeper): (Vec<&Query>, Vec<&Query>) = match query {
        Query::Chain(left, right)
            if let Some(field) = first_field(right).filter(|_| is_request(left)) =>
        {
            roots.entry("request".to_owned()).or_default().insert(field.to_owned());
            (Vec::new(), vec![right])
        }
        Query::Field(name) if is_at_root => {
            let fields = roots.entry(name.clone()).or_default();
            fields.extend(
                REQUEST_FIELDS.iter().filter(|_| is_request(query)).map(|it| (*it).to_owned()),
            );
            return Ok(());
        }
        Query::Chain(left, right) | Query::Pipe(left, right) if **left == Query::Current => {
            (vec![right], Vec::new())
        }
        Query::Chain(left, right) | Query::Pipe(left, right) => (vec![left], vec![right]),
        Query::Or(left, right) | Query::And(left, right) | Query::Compare(_, left, right) => {
            (vec![left, right], Vec::new())
        }
        Query::Not(inner) | Query::Flatten(inner) | Query::Values(inner) => {
            (vec![inner], Vec::new())
        }
        Query::Reference(inner) => (Vec::new(), vec![inner]),
        Query::Project { list, filter, each } => {
            (vec![list], filter.iter().chain([each]).map(|it| &**it).collect())
        }
        Query::List(items) => (items.iter().collect(), Vec::new()),
        Query::Map(entries) => (entries.iter().map(|(_, value)| value).collect(), Vec::new()),
        Query::Call(name, arguments) => {
            check_call(name, arguments.len())?;
            (arguments.iter().collect(), Vec::new())
        }
        _ => return Ok(()),
    };
    same_level.into_iter().try_for_each(|query| visit(query, is_at_root, roots))?;
    deeper.into_iter().try_for_each(|query| visit(query, false, roots))
}

fn first_field(query: &Query) -> Option<&str> {
    match query {
        Query::Field(name) => Some(name),
        Query::Chain(left, _) | Query::Project { list: left, .. } => first_field(left),
        _ => None,
    }
}
