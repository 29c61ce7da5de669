//! The action `generate`, checked and compiled.

use crate::{
    api::{
        TypeRef,
        hook::{Attachment, UpdateStrategy},
        tracker::{MAX_GENERATED, OnChange},
    },
    cel::{Env, Program},
    manifest::{FieldError, FieldPath},
};

#[derive(Debug)]
pub(crate) struct Generate {
    /// Each with the kind that it returns.
    pub(crate) expressions: Vec<(TypeRef, Program)>,
    /// Those kinds, each once.
    pub(crate) kinds: Vec<Attachment>,
    /// False if each object is created once, and is then no attachment.
    pub(crate) synchronizes: bool,
    /// False if a parent gets nothing that has not been written since the Tracker came into force.
    pub(crate) covers_existing: bool,
}

impl Generate {
    /// `env` has `related`.
    pub(super) fn compile(spec: &OnChange, env: &Env, at: &FieldPath) -> Result<Self, FieldError> {
        let env = env.with_secret_functions().with_mixed_literals();
        let entries = spec.generate.as_deref().unwrap_or_default();
        if !(1..=MAX_GENERATED).contains(&entries.len()) {
            return Err(at.error(format!("needs 1 to {MAX_GENERATED} entries")));
        }
        let mut generate = Self {
            expressions: Vec::new(),
            kinds: Vec::new(),
            synchronizes: spec.synchronize != Some(false),
            covers_existing: spec.generate_existing != Some(false),
        };
        for (index, entry) in entries.iter().enumerate() {
            let at = at.index(index);
            let kind = TypeRef::new(&entry.api_version, &entry.kind);
            kind.validate().map_err(|(field, cause)| at.key(field).error(cause))?;
            let mut earlier = generate.kinds.iter().map(Attachment::type_ref);
            match earlier.find(|other| other.is_same_kind(&kind)) {
                Some(other) if other == kind => {}
                Some(_) => {
                    let cause = "an earlier entry has another version of this kind";
                    return Err(at.key("apiVersion").error(cause));
                }
                None => generate.kinds.push(Attachment {
                    api_version: entry.api_version.clone(),
                    kind: entry.kind.clone(),
                    update_strategy: UpdateStrategy::InPlace,
                }),
            }
            let program = env.compile(&entry.expression, &[]);
            let program = program.map_err(|error| at.key("expression").error(error))?;
            generate.expressions.push((kind, program));
        }
        Ok(generate)
    }
}
