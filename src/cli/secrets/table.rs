//! The Secrets as a table, with a line for each.

use std::io::{self, Write};

use jiff::Timestamp;

use super::{instead_of_users, origin};
use crate::{
    api::ObjectKey,
    cli::{
        coverage,
        terminal::{count, plain},
    },
    ops::{Listing, SecretSummary},
};

pub(super) fn write(
    listing: &Listing,
    with_namespace: bool,
    now: Timestamp,
    output: &mut impl Write,
) -> io::Result<()> {
    if !listing.secrets.is_empty() {
        let head = ["NAMESPACE", "NAME", "TYPE", "EXPIRES", "USED BY"].map(str::to_owned);
        let body = listing.secrets.iter().map(|secret| row(secret, now).map(plain));
        let rows: Vec<_> = [head].into_iter().chain(body).collect();
        let widths: [_; 4] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
        });
        for [cells @ .., users] in &rows {
            for (cell, width) in cells.iter().zip(widths).skip(usize::from(!with_namespace)) {
                // A Secret's type can be of any length, and a width above 65,535 panics.
                write!(output, "{cell:0$}   ", width.min(253))?;
            }
            writeln!(output, "{users}")?;
        }
        writeln!(output)?;
    }
    writeln!(output, "{}", count(listing.secrets.len(), "Secret"))?;
    let notes = [coverage::searched(&listing.coverage), coverage::unread(&listing.coverage)];
    notes.concat().iter().try_for_each(|line| writeln!(output, "{line}"))
}

fn row(secret: &SecretSummary, now: Timestamp) -> [String; 5] {
    let expires = match (secret.expiries.first(), &secret.r#type) {
        (Some(first), _) => {
            let left = now.duration_until(first.time);
            let when = match left.as_hours() {
                _ if !left.is_positive() => "expired".to_owned(),
                hours @ ..48 => format!("in {hours}h"),
                hours => format!("in {}d", hours / 24),
            };
            format!("{} ({}, {when})", first.time.strftime("%F"), first.key)
        }
        (None, Some(_)) => "-".to_owned(),
        (None, None) => "?".to_owned(),
    };
    let name = |user: &ObjectKey| {
        let is_near = user.namespace == secret.namespace;
        if is_near { format!("{} {}", user.kind, user.name) } else { user.to_string() }
    };
    let users = || secret.used_by.iter().map(name).collect::<Vec<_>>().join(", ");
    [
        secret.namespace.clone(),
        secret.name.clone(),
        secret.r#type.as_deref().unwrap_or("?").to_owned(),
        expires,
        instead_of_users(secret).unwrap_or_else(users)
            + &origin(secret).map(|it| format!(" ({it})")).unwrap_or_default(),
    ]
}
