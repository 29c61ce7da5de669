//! Who uses which Secret, as a picture. Nodes are numbered, so a name is only ever a quoted label.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use super::{instead_of_users, origin};
use crate::{
    cli::{coverage, terminal::plain},
    ops::Listing,
};

pub(super) struct Graph {
    /// The lines of each node's label.
    secrets: Vec<Vec<String>>,
    users: Vec<String>,
    /// The positions of a user and of its Secret.
    edges: Vec<(usize, usize)>,
    comments: Vec<String>,
}

impl Graph {
    pub(super) fn of(listing: &Listing) -> Self {
        let users: BTreeSet<_> = listing.secrets.iter().flat_map(|one| &one.used_by).collect();
        let positions: BTreeMap<_, _> = users.iter().copied().zip(0..).collect();
        let (mut secrets, mut edges) = (Vec::new(), Vec::new());
        for (position, secret) in listing.secrets.iter().enumerate() {
            edges.extend(secret.used_by.iter().map(|user| (positions[user], position)));
            let mut label = vec![format!("Secret {}/{}", secret.namespace, secret.name)];
            let first = secret.expiries.first();
            label.extend(first.map(|first| format!("expires {}", first.time.strftime("%F"))));
            label.extend(instead_of_users(secret).into_iter().chain(origin(secret)));
            secrets.push(label);
        }
        let comments = [coverage::searched(&listing.coverage), coverage::unread(&listing.coverage)];
        let users = users.iter().map(ToString::to_string).collect();
        Self { secrets, users, edges, comments: comments.concat() }
    }

    pub(super) fn write_mermaid(&self, output: &mut impl Write) -> io::Result<()> {
        writeln!(output, "flowchart LR")?;
        for comment in &self.comments {
            writeln!(output, "  %% {}", mermaid_text(comment))?;
        }
        for (position, lines) in self.secrets.iter().enumerate() {
            let lines: Vec<_> = lines.iter().map(|line| mermaid_text(line)).collect();
            writeln!(output, "  s{position}([\"{}\"])", lines.join("<br>"))?;
        }
        for (position, user) in self.users.iter().enumerate() {
            writeln!(output, "  u{position}[\"{}\"]", mermaid_text(user))?;
        }
        self.edges.iter().try_for_each(|(user, secret)| writeln!(output, "  u{user} --> s{secret}"))
    }

    pub(super) fn write_dot(&self, output: &mut impl Write) -> io::Result<()> {
        writeln!(output, "digraph secrets {{\n  rankdir=LR;")?;
        for comment in &self.comments {
            writeln!(output, "  // {}", plain(comment))?;
        }
        for (position, lines) in self.secrets.iter().enumerate() {
            let lines: Vec<_> = lines.iter().map(|line| dot_text(line)).collect();
            writeln!(output, "  s{position} [label=\"{}\"];", lines.join(r"\n"))?;
        }
        for (position, user) in self.users.iter().enumerate() {
            writeln!(output, "  u{position} [label=\"{}\", shape=box];", dot_text(user))?;
        }
        for (user, secret) in &self.edges {
            writeln!(output, "  u{user} -> s{secret};")?;
        }
        writeln!(output, "}}")
    }
}

/// Mermaid reads HTML, Markdown and directives even in quotes, so other signs become entities.
fn mermaid_text(text: &str) -> String {
    let escape = |c: char| {
        let is_safe = c.is_alphanumeric() || " .,:/-".contains(c);
        if is_safe { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    plain(text).chars().map(escape).collect()
}

fn dot_text(text: &str) -> String {
    plain(text).replace('&', "&amp;").replace('\\', r"\\").replace('"', "\\\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label() {
        let name = "a\"]\n<b>%%{`#&\\N";
        assert_eq!(mermaid_text(name), "a#34;#93; #60;b#62;#37;#37;#123;#96;#35;#38;#92;N");
        assert_eq!(dot_text(name), r#"a\"] <b>%%{`#&amp;\\N"#);
    }
}
