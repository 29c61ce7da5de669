//! From a query's text to its tree.
//!
//! The grammar is the standard one, with `$name` for a value that the caller binds. After a dot,
//! `$name` is the field that the value names.

use serde_json::Value as Json;

/// Parsing and evaluating both recurse, and a chain such as `a.b.c` nests too.
const MAX_DEPTH: usize = 64;
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Query {
    Current,
    Field(String),
    Bound(String),
    BoundField(String),
    Literal(Json),
    Index(i64),
    Slice([Option<i64>; 3]),
    /// `a.b`, and `a[0]`
    Chain(Box<Self>, Box<Self>),
    Pipe(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
    And(Box<Self>, Box<Self>),
    Not(Box<Self>),
    Compare(&'static str, Box<Self>, Box<Self>),
    Flatten(Box<Self>),
    /// The values of a map.
    Values(Box<Self>),
    Project {
        list: Box<Self>,
        filter: Option<Box<Self>>,
        each: Box<Self>,
    },
    List(Vec<Self>),
    Map(Vec<(String, Self)>),
    Call(String, Vec<Self>),
    /// `&a`
    Reference(Box<Self>),
}

/// No error quotes the text, which may have been put together from a Secret.
type Parsed<T = Query> = Result<T, &'static str>;

/// What may follow an operand, and how tightly it binds. Longer marks come first.
const INFIXES: [(&str, u8); 13] = [
    ("||", 2),
    ("|", 1),
    ("&&", 3),
    ("==", 5),
    ("!=", 5),
    ("<=", 5),
    (">=", 5),
    ("<", 5),
    (">", 5),
    ("[]", FLATTEN),
    ("[?", FILTER),
    (".", DOT),
    ("[", 55),
];
const FLATTEN: u8 = 9;
const STAR: u8 = 20;
const FILTER: u8 = 21;
const DOT: u8 = 40;
const NOT: u8 = 45;

impl Query {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err("a JMESPath query may have up to 1 MiB".to_owned());
        }
        let mut parser = Parser { rest: text, depth: 0 };
        let parsed = parser.expression(0).and_then(|query| {
            parser.rest.trim().is_empty().then_some(query).ok_or("expected the end")
        });
        let position = text.len() - parser.rest.len() + 1;
        parsed.map_err(|cause| format!("invalid JMESPath at character {position}: {cause}"))
    }
}

struct Parser<'t> {
    rest: &'t str,
    depth: usize,
}

impl<'t> Parser<'t> {
    fn expression(&mut self, power: u8) -> Parsed {
        let outer_depth = self.depth;
        self.descend()?;
        let mut left = self.operand()?;
        while let Some((mark, own)) = self.infix().filter(|(_, own)| *own > power) {
            self.descend()?;
            self.eat(mark);
            left = self.follow(Box::new(left), mark, own)?;
        }
        self.depth = outer_depth;
        Ok(left)
    }

    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err("it is nested more than 64 deep") } else { Ok(()) }
    }

    fn operand(&mut self) -> Parsed {
        let current = || Box::new(Query::Current);
        Ok(if self.eat("[]") {
            self.project(Query::Flatten(current()), FLATTEN)?
        } else if self.eat("[?") {
            self.follow(current(), "[?", FILTER)?
        } else if self.eat("[") {
            let is_star = self.rest.trim_start().strip_prefix('*');
            if self.sees_index() || is_star.is_some_and(|rest| rest.trim_start().starts_with(']')) {
                self.brackets(current())?
            } else {
                self.list()?
            }
        } else if self.eat("{") {
            self.map()?
        } else if self.eat("*") {
            self.project(Query::Values(current()), STAR)?
        } else if self.eat("@") {
            Query::Current
        } else if self.eat("&") {
            Query::Reference(Box::new(self.expression(0)?))
        } else if self.eat("!") {
            Query::Not(Box::new(self.expression(NOT)?))
        } else if self.eat("$") {
            Query::Bound(self.name()?)
        } else if self.eat("(") {
            let inner = self.expression(0)?;
            self.expect(")")?;
            inner
        } else if self.eat("'") {
            Query::Literal(self.until('\'')?.replace("\\'", "'").into())
        } else if self.eat("`") {
            let text = self.until('`')?.replace("\\`", "`");
            Query::Literal(serde_json::from_str(&text).map_err(|_| "a literal must be JSON")?)
        } else {
            let name = self.name()?;
            if self.eat("(") { self.call(name)? } else { Query::Field(name) }
        })
    }

    fn follow(&mut self, left: Box<Query>, mark: &'static str, power: u8) -> Parsed {
        Ok(match mark {
            "." if self.eat("*") => self.project(Query::Values(left), DOT)?,
            "." => Query::Chain(left, Box::new(self.after_dot(DOT)?)),
            "|" => Query::Pipe(left, Box::new(self.expression(power)?)),
            "||" => Query::Or(left, Box::new(self.expression(power)?)),
            "&&" => Query::And(left, Box::new(self.expression(power)?)),
            "[]" => self.project(Query::Flatten(left), FLATTEN)?,
            "[?" => {
                let filter = Some(Box::new(self.expression(0)?));
                self.expect("]")?;
                Query::Project { list: left, filter, each: Box::new(self.for_each(FILTER)?) }
            }
            "[" => self.brackets(left)?,
            _ => Query::Compare(mark, left, Box::new(self.expression(power)?)),
        })
    }

    /// An index, a slice or a star.
    fn brackets(&mut self, left: Box<Query>) -> Parsed {
        if self.eat("*") {
            self.expect("]")?;
            return self.project(*left, STAR);
        }
        let mut parts = vec![self.number()];
        while parts.len() < 3 && self.eat(":") {
            parts.push(self.number());
        }
        self.expect("]")?;
        if let [only] = parts[..] {
            let index = Query::Index(only.ok_or("expected an index")?);
            return Ok(Query::Chain(left, Box::new(index)));
        }
        let slice = Query::Slice([parts[0], parts[1], parts.get(2).copied().flatten()]);
        self.project(Query::Chain(left, Box::new(slice)), STAR)
    }

    fn project(&mut self, list: Query, power: u8) -> Parsed {
        let each = Box::new(self.for_each(power)?);
        Ok(Query::Project { list: Box::new(list), filter: None, each })
    }

    /// What a projection does with each element.
    fn for_each(&mut self, power: u8) -> Parsed {
        match self.infix() {
            Some(("[" | "[?", _)) => self.expression(power),
            Some((".", _)) if self.eat(".") => self.after_dot(power),
            _ => Ok(Query::Current),
        }
    }

    fn after_dot(&mut self, power: u8) -> Parsed {
        if self.eat("[") {
            self.list()
        } else if self.eat("{") {
            self.map()
        } else if self.eat("$") {
            self.name().map(Query::BoundField)
        } else if self.rest.starts_with(|next: char| next.is_alphabetic() || "_\"*".contains(next))
        {
            self.expression(power)
        } else {
            Err("expected a name after the dot")
        }
    }

    /// Kyverno's parser does not insist on the commas, here or in a call.
    fn map(&mut self) -> Parsed {
        let mut entries = Vec::new();
        while entries.is_empty() || !self.eat("}") {
            let name = self.name()?;
            self.expect(":")?;
            entries.push((name, self.expression(0)?));
            self.eat(",");
        }
        Ok(Query::Map(entries))
    }

    fn call(&mut self, name: String) -> Parsed {
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.expression(0)?);
            self.eat(",");
        }
        Ok(Query::Call(name, arguments))
    }

    fn list(&mut self) -> Parsed {
        let mut all = vec![self.expression(0)?];
        while self.eat(",") {
            all.push(self.expression(0)?);
        }
        self.expect("]").map(|()| Query::List(all))
    }

    fn name(&mut self) -> Parsed<String> {
        if self.eat("\"") {
            let quoted = format!("\"{}\"", self.until('"')?);
            return serde_json::from_str(&quoted).map_err(|_| "invalid quoted name");
        }
        let name = self.take_while(|next| next.is_ascii_alphanumeric() || next == '_');
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit());
        is_name.then(|| name.to_owned()).ok_or("expected a name or a value")
    }

    fn number(&mut self) -> Option<i64> {
        self.take_while(|next| next.is_ascii_digit() || next == '-').parse().ok()
    }

    fn take_while(&mut self, is_wanted: fn(char) -> bool) -> &'t str {
        let text = self.rest.trim_start();
        let taken;
        (taken, self.rest) = text.split_at(text.find(|it| !is_wanted(it)).unwrap_or(text.len()));
        taken
    }

    /// The text up to a closing quote that no backslash escapes.
    fn until(&mut self, quote: char) -> Parsed<&'t str> {
        let mut marks = self.rest.char_indices().peekable();
        while let Some((position, mark)) = marks.next() {
            if mark == quote {
                let text = &self.rest[..position];
                self.rest = &self.rest[position + 1..];
                return Ok(text);
            } else if mark == '\\' {
                marks.next_if(|(_, next)| quote != '\'' || *next == quote);
            }
        }
        Err("a quote is not closed")
    }

    fn infix(&self) -> Option<(&'static str, u8)> {
        INFIXES.into_iter().find(|(mark, _)| self.rest.trim_start().starts_with(mark))
    }

    fn sees_index(&self) -> bool {
        self.rest
            .trim_start()
            .starts_with(|next: char| next.is_ascii_digit() || "-:".contains(next))
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: &str) -> Parsed<()> {
        self.eat(mark).then_some(()).ok_or("a bracket is not closed, or a mark is missing")
    }
}
