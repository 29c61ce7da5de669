//! From a policy's CEL to a Tracker's, which sees a stored object and its references, but no request.

use super::{
    super::logic::{enclose, literal},
    Draft, REQUEST_REFUSAL,
    known::is_namespaced,
    scan,
};

const MAX_DEPTH: usize = 100;
const MAX_LENGTH: usize = 100_000;
/// The macros that give a name to each item of a list or a map.
const LOOPS: [&str; 10] = [
    "all",
    "exists",
    "exists_one",
    "existsOne",
    "filter",
    "map",
    "sortBy",
    "transformList",
    "transformMap",
    "transformMapEntry",
];

/// What surrounds a part of an expression.
#[derive(Clone, Default)]
pub(super) struct Place {
    /// From the outermost on.
    pub(super) binders: Vec<Binder>,
    /// Whether a condition may keep it from being evaluated.
    pub(super) is_conditional: bool,
    depth: usize,
}

/// A loop, or a `cel.bind`.
#[derive(Clone)]
pub(super) struct Binder {
    pub(super) names: Vec<String>,
    /// What it goes through, or the value. It is rewritten.
    pub(super) source: String,
    pub(super) is_loop: bool,
}

impl Draft<'_> {
    pub(super) fn rewritten(&mut self, text: &str) -> Result<String, String> {
        self.rewrite(text, &Place::default())
    }

    pub(super) fn rewrite(&mut self, text: &str, outer: &Place) -> Result<String, String> {
        let (pieces, starts) = scan::placed_pieces(text);
        let is_conditional = outer.is_conditional
            || ["?", "||", "&&"].iter().any(|it| scan::split(text, it).len() > 1);
        let place = &Place { is_conditional, depth: outer.depth + 1, ..outer.clone() };
        let mut written = String::new();
        // Where the text is copied up to, and where in `written` the operand at hand starts.
        let (mut index, mut copied, mut operand) = (0, 0, 0);
        while index < pieces.len() {
            if place.depth > MAX_DEPTH || written.len() > MAX_LENGTH {
                return Err("is too large, with the variables that it reads".to_owned());
            }
            written.push_str(&text[copied..starts[index]]);
            let (before, rest) = pieces.split_at(index);
            let is_local = place.binders.iter().flat_map(|it| &it.names).any(|it| it == rest[0]);
            let (new, count) = match *rest {
                [name, arguments, ..]
                    if scan::is_field(before)
                        && LOOPS.contains(&name)
                        && arguments.starts_with('(') =>
                {
                    let list = written[operand..].trim().trim_end_matches('.').trim_end();
                    (format!("{name}{}", self.rewrite_loop(list, name, arguments, place)?), 2)
                }
                _ if scan::is_field(before) || is_local => (rest[0].to_owned(), 1),
                _ => self.replace(rest, place)?,
            };
            written.push_str(&new);
            if scan::is_operator(before, rest[0]) {
                operand = written.len();
            }
            index += count;
            copied = starts[index - 1] + pieces[index - 1].len();
        }
        Ok(written + &text[copied..])
    }

    /// What stands for the first of these pieces, and for how many of them.
    fn replace(&mut self, pieces: &[&str], place: &Place) -> Result<(String, usize), String> {
        let skipping = |more: usize| move |(text, count): (String, usize)| (text, count + more);
        Ok(match *pieces {
            ["variables", ".", name, ..] => (self.variable(name, place)?, 3),
            ["resource", ".", name, arguments, ..] if arguments.starts_with('(') => {
                (self.look_up(name, arguments, place)?, 4)
            }
            ["cel", ".", "bind", arguments, ..]
                if let [name, value, body] = scan::items(arguments)[..] =>
            {
                let source = self.rewrite(value, place)?;
                let mut inner = place.clone();
                inner.binders.push(Binder {
                    names: vec![name.to_owned()],
                    source: source.clone(),
                    is_loop: false,
                });
                (
                    enclose(
                        &format!("cel.bind({name}, "),
                        &[source, self.rewrite(body, &inner)?],
                        ")",
                    ),
                    4,
                )
            }
            ["request", ..] => self.request(&pieces[1..]).map(skipping(1))?,
            ["dyn", "(request)", ..] => self.request(&pieces[2..]).map(skipping(2))?,
            ["namespaceObject", ".", "metadata", ".", "name", ..] => {
                (self.own_namespace().to_owned(), 5)
            }
            ["namespaceObject", ..] => (self.namespace_object()?, 1),
            [name @ ("oldObject" | "authorizer"), ..] => {
                return Err(format!("`{name}` is not supported: {REQUEST_REFUSAL}"));
            }
            ["generator", ".", ..] => {
                let places = "alone or under `all`, `&&`, `||` and `? :`";
                return Err(format!("`generator.Apply` is supported only in `generate`, {places}"));
            }
            ["now", "()", ..] | ["time", ".", "now", ..] => return Err(time_refusal()),
            ["jmespath", arguments, ..] | ["jmespath", ".", "try", arguments, ..]
                if arguments.contains("time_now") =>
            {
                return Err(time_refusal());
            }
            [group, ..] if group.starts_with(['(', '[', '{']) => {
                let inner = self.rewrite(scan::inside(group), place)?;
                (format!("{}{inner}{}", &group[..1], &group[group.len() - 1..]), 1)
            }
            _ => (pieces[0].to_owned(), 1),
        })
    }

    fn rewrite_loop(
        &mut self,
        list: &str,
        kind: &str,
        arguments: &str,
        place: &Place,
    ) -> Result<String, String> {
        let parts = scan::items(arguments);
        let count = if parts.len() > 2 && kind != "map" { 2 } else { 1 };
        let names = parts.into_iter().take(count).map(str::to_owned).collect();
        let mut inner = place.clone();
        inner.binders.push(Binder { names, source: list.to_owned(), is_loop: true });
        Ok(format!("({})", self.rewrite(scan::inside(arguments), &inner)?))
    }

    /// A Tracker's variables cannot read its references, so one that does is spelt out where it is read.
    fn variable(&mut self, name: &str, place: &Place) -> Result<String, String> {
        if let Some(known) = self.read.get(name) {
            return Ok(known.clone());
        }
        let source = self.given.get(name).cloned();
        let source = source.ok_or_else(|| format!("there is no variable named {name:?}"))?;
        let source = self.rewrite(&source, &Place { binders: Vec::new(), ..place.clone() });
        let source = source.map_err(|cause| {
            if cause.starts_with("in the variable") {
                cause
            } else {
                format!("in the variable {name:?}: {cause}")
            }
        })?;
        let text = if scan::mentions(&source, "related") {
            scan::grouped(&source)
        } else {
            self.variables.push((name.to_owned(), source));
            format!("variables.{name}")
        };
        self.read.insert(name.to_owned(), text.clone());
        Ok(text)
    }

    /// For the `pieces` after `request`. Only the fields that the stored object tells are there.
    fn request(&self, pieces: &[&str]) -> Result<(String, usize), String> {
        let (field, count, is_optional) = match *pieces {
            [".", "?", field, ".", "orValue", _, ..] => (field, 6, false),
            [".", "?", field, ..] => (field, 3, true),
            [".", field, ..] => (field, 2, false),
            _ => return Err(format!("`request` is not supported: {REQUEST_REFUSAL}")),
        };
        let kind = &self.parent;
        let text = match field {
            "object" => "object".to_owned(),
            "name" => "object.metadata.name".to_owned(),
            "namespace" => self.own_namespace().to_owned(),
            "kind" => {
                let fields = serde_json::json!({"group": kind.group(), "version": kind.version(), "kind": kind.kind});
                format!("dyn({})", literal(&fields))
            }
            _ => return Err(format!("`request.{field}` is not supported: {REQUEST_REFUSAL}")),
        };
        Ok((if is_optional { format!("optional.of({text})") } else { text }, count))
    }

    /// As in a request, a Namespace is in itself.
    pub(super) fn own_namespace(&self) -> &'static str {
        match is_namespaced(&self.parent) {
            _ if self.parent.is_namespace() => "object.metadata.name",
            Some(true) => "object.metadata.namespace",
            Some(false) => "''",
            None => "object.metadata.?namespace.orValue('')",
        }
    }
}

fn time_refusal() -> String {
    "the present time is not supported: a generated object must be the same each time".to_owned()
}
