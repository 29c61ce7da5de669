//! An expression that calls `generator.Apply`, turned into one that returns what it would apply.

use super::{
    super::logic::{bind, chain, comprehension, enclose, quote},
    Draft, scan,
};
use crate::api::TypeRef;

/// Bounds the work on one expression, and the depth of its recursion.
const MAX_STEPS: usize = 500;

/// The names that loops and `cel.bind` give, each with its source.
type Locals<'t> = [(&'t str, &'t str)];

struct Reader<'d, 'p> {
    draft: &'d mut Draft<'p>,
    kinds: Vec<TypeRef>,
    steps: usize,
}

impl Draft<'_> {
    /// Adds an entry for each kind that the expression applies.
    pub(super) fn add_applies(&mut self, expression: &str) -> Result<(), String> {
        let mut reader = Reader { draft: self, kinds: Vec::new(), steps: 0 };
        let objects = reader.objects(&scan::checked(expression)?, &[])?;
        let kinds = reader.kinds;
        match &kinds[..] {
            [] => Err("gives `generator.Apply` no object".to_owned()),
            [only] => self.add(only, &objects),
            _ => kinds.iter().try_for_each(|kind| {
                let is_it = format!(
                    "it.kind == {} && it.apiVersion == {}",
                    quote(&kind.kind),
                    quote(&kind.api_version)
                );
                self.add(kind, &comprehension(&scan::grouped(&objects), "filter", "it", &[is_it]))
            }),
        }
    }
}

impl Reader<'_, '_> {
    fn step(&mut self) -> Result<(), String> {
        self.steps += 1;
        if self.steps > MAX_STEPS { Err("has too many parts".to_owned()) } else { Ok(()) }
    }

    /// The CEL for the list of all that `text` applies.
    fn objects(&mut self, text: &str, locals: &Locals<'_>) -> Result<String, String> {
        self.step()?;
        let text = scan::bare(text);
        let applies = |text| scan::mentions(text, "generator");
        let either = |condition: &str, then: &str, otherwise: &str| {
            format!("({condition} ? {then} : {otherwise})")
        };
        if !applies(text) {
            // A variable that applies is refused here.
            return if scan::mentions(text, "variables") {
                self.draft.rewritten(text).map(|_| "[]".to_owned())
            } else {
                Ok("[]".to_owned())
            };
        } else if let Some([condition, then, otherwise]) = scan::choice(text) {
            return Ok(either(
                condition,
                &self.objects(then, locals)?,
                &self.objects(otherwise, locals)?,
            ));
        } else if let Some((first, rest)) = scan::split_once(text, "||") {
            return Ok(either(first, "[]", &self.objects(rest, locals)?));
        } else if let Some((first, rest)) = scan::split_once(text, "&&") {
            let rest = self.objects(rest, locals)?;
            return Ok(if applies(first) {
                chain(&[self.objects(first, locals)?, rest], "+")
            } else {
                either(first, &rest, "[]")
            });
        }
        let pieces = scan::pieces(text);
        let arguments = pieces.last().map(|it| scan::items(it)).unwrap_or_default();
        let list = scan::without_last(text, 3);
        let mut within =
            |name, source, body| self.objects(body, &[locals, &[(name, source)]].concat());
        Ok(match (&pieces[..], &arguments[..]) {
            (["cel", ".", "bind", _], &[name, value, body]) => {
                bind(name, value, &within(name, value, body)?)
            }
            ([.., ".", "all" | "map", _], &[name, body]) if scan::is_operand(text) => {
                comprehension(list, "map", name, &[within(name, list, body)?]) + ".flatten()"
            }
            ([.., ".", "all", _], &[index, name, body]) if scan::is_operand(text) => {
                comprehension(
                    list,
                    "transformList",
                    &format!("{index}, {name}"),
                    &[within(name, list, body)?],
                ) + ".flatten()"
            }
            (["generator", ".", "Apply" | "apply", _], _) => self.apply(&arguments, locals)?,
            // The rewriting says why this is refused.
            _ => self.draft.rewritten(text)?,
        })
    }

    fn apply(&mut self, arguments: &[&str], locals: &Locals<'_>) -> Result<String, String> {
        let (namespace, objects) = match (arguments, self.draft.home) {
            (&[namespace, objects], _) => (namespace.to_owned(), objects),
            (&[objects], Some(home)) => (quote(home), objects),
            _ => return Err("`generator.Apply` takes a namespace and a list".to_owned()),
        };
        for kind in self.kinds_of(objects, locals)? {
            self.draft.check_target(&kind, &namespace)?;
            if !self.kinds.contains(&kind) {
                self.kinds.push(kind);
            }
        }
        Ok(enclose("kyverno.copy(", &[objects.to_owned(), namespace], ")"))
    }

    /// Of an object, or of a list of them. A Tracker must name its kinds beforehand.
    fn kinds_of(&mut self, text: &str, locals: &Locals<'_>) -> Result<Vec<TypeRef>, String> {
        self.step()?;
        let text = scan::bare(text.trim_start_matches('?'));
        let pieces = scan::pieces(text);
        let parts = match (scan::choice(text), &pieces[..]) {
            (Some([_, then, otherwise]), _) => vec![then, otherwise],
            _ if scan::split(text, "+").len() > 1 => scan::split(text, "+"),
            (_, [list]) if list.starts_with('[') => scan::items(list),
            (_, [map]) if map.starts_with('{') => return self.kind_of_literal(map, locals),
            (_, [name]) if let Some(at) = locals.iter().rposition(|(local, _)| local == name) => {
                return self.kinds_of(locals[at].1, &locals[..at]);
            }
            (_, ["object"] | ["request", ".", "object"]) => {
                return Ok(vec![self.draft.parent.clone()]);
            }
            (_, ["variables", ".", name])
                if let Some(source) = self.draft.given.get(*name).cloned() =>
            {
                return self.kinds_of(&source, &[]);
            }
            (_, ["resource", ".", function, arguments]) => {
                self.draft.copied.insert((*arguments).to_owned());
                return Ok(vec![self.draft.kind_read_by(function, arguments)?]);
            }
            (_, [.., ".", "map", arguments])
                if let [name, .., body] = scan::items(arguments)[..] =>
            {
                return self
                    .kinds_of(body, &[locals, &[(name, scan::without_last(text, 3))]].concat());
            }
            (_, [.., ".", "filter" | "flatten" | "orValue", _] | [.., ".", "?", "items"]) => {
                vec![scan::without_last(text, 3)]
            }
            (_, [.., ".", "items"]) => vec![scan::without_last(text, 2)],
            (_, [.., index]) if index.starts_with('[') => vec![scan::without_last(text, 1)],
            _ => return self.unknown(text),
        };
        let kinds: Result<Vec<_>, _> =
            parts.into_iter().map(|it| self.kinds_of(it, locals)).collect();
        Ok(kinds?.concat())
    }

    fn kind_of_literal(&mut self, map: &str, locals: &Locals<'_>) -> Result<Vec<TypeRef>, String> {
        let entries = scan::entries(map).unwrap_or_default();
        let field = |name| {
            entries.iter().find(|(key, _)| *key == name).map_or("", |(_, it)| scan::bare(it))
        };
        if let [_, .., ".", "kind"] = scan::pieces(field("kind"))[..]
            && !field("kind").starts_with("variables.kind")
        {
            return self.kinds_of(scan::without_last(field("kind"), 2), locals);
        }
        let (api_version, kind) =
            (self.draft.rewritten(field("apiVersion"))?, self.draft.rewritten(field("kind"))?);
        match self.draft.constant(&api_version).zip(self.draft.constant(&kind)) {
            Some((api_version, kind)) => Ok(vec![TypeRef::new(api_version, kind)]),
            None => self.unknown(map),
        }
    }

    fn unknown(&mut self, text: &str) -> Result<Vec<TypeRef>, String> {
        // A function that is refused is the better reason.
        self.draft.rewritten(text)?;
        Err("an object whose `apiVersion` or `kind` is computed is not supported: spell them out"
            .to_owned())
    }
}
