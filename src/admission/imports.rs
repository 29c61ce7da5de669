//! Translating the files that are Kyverno's or Gatekeeper's, each with the others that it depends on.

use crate::{
    import::{
        Foreign, Translation,
        kyverno::{Filters, Generator, Installation},
    },
    manifest::{self, Document, FieldPath},
};

#[derive(Default)]
pub(crate) struct Imported<'a> {
    /// Each with the policy or constraint that it was translated from.
    pub(crate) policies: Vec<(&'a Document, Translation)>,
    pub(crate) generators: Vec<(&'a Document, Generator)>,
    /// The rules that have no translation.
    pub(crate) refused: Vec<manifest::Error>,
    pub(crate) warnings: Vec<manifest::Error>,
}

impl<'a> Imported<'a> {
    pub(super) fn of(
        all: &[(&'a Document, &'a Foreign)],
        is_native: bool,
    ) -> Result<Self, manifest::Error> {
        let mut templates = Vec::new();
        let mut exceptions = Vec::new();
        let mut filters = None;
        for (document, item) in all {
            match item {
                Foreign::Template(template) => templates.push(&**template),
                Foreign::Exception(exception) => exceptions.push(&**exception),
                Foreign::Filters(given) if filters.replace(&**given).is_some() => {
                    return Err(document.error(
                        FieldPath::default().error("another ConfigMap has Kyverno's filters too"),
                    ));
                }
                _ => {}
            }
        }
        let default_filters = Filters::of_default_installation();
        let installation = Installation {
            filters: filters.unwrap_or(&default_filters),
            exceptions: &exceptions,
            is_native,
        };
        let mut imported = Self::default();
        for &(document, item) in all {
            let idle = |cause: String| {
                document.error(FieldPath::default().error(format!("{cause}, so it does nothing")))
            };
            imported.warnings.extend(item.warnings().iter().map(|it| document.error(it.clone())));
            match item {
                Foreign::Policy(translated) => {
                    let is_as_read = filters.is_none()
                        && !is_native
                        && !exceptions.iter().any(|it| it.names(&document.value));
                    let translated = if is_as_read {
                        Ok(translated.clone())
                    } else {
                        installation.translate(&document.value)
                    };
                    let translated = translated.map_err(|error| document.error(error))?;
                    imported
                        .policies
                        .extend(translated.policies.into_iter().map(|it| (document, it)));
                    for generator in translated.generators {
                        imported.add_generator(document, generator)?;
                    }
                    imported.refused.extend(translated.refused.into_iter().map(|(rule, error)| {
                        document.error(
                            error.path.error(format!("{} (in the rule {rule:?})", error.message)),
                        )
                    }));
                    imported
                        .warnings
                        .extend(translated.warnings.into_iter().map(|it| document.error(it)));
                }
                Foreign::Constraint(constraint) => {
                    let policy = constraint.translate(templates.iter().copied());
                    imported.policies.push((document, policy.map_err(|it| document.error(it))?));
                }
                Foreign::Template(template)
                    if all.iter().all(|(it, _)| it.value["kind"] != template.kind.as_str()) =>
                {
                    imported.warnings.push(idle(format!(
                        "no file has a constraint of the kind {}",
                        template.kind
                    )));
                }
                Foreign::Exception(exception)
                    if !all.iter().any(|(it, _)| exception.names(&it.value)) =>
                {
                    imported.warnings.push(idle("no file has a policy that it names".to_owned()));
                }
                _ => {}
            }
        }
        Ok(imported)
    }

    fn add_generator(
        &mut self,
        document: &'a Document,
        generator: Generator,
    ) -> Result<(), manifest::Error> {
        let name = &generator.tracker.name;
        if let Some((first, _)) = self.generators.iter().find(|(_, it)| it.tracker.name == *name) {
            let cause = format!("{} becomes the Tracker {name:?} too", first.location());
            return Err(document.error(FieldPath::of(&["metadata", "name"]).error(cause)));
        }
        self.generators.push((document, generator));
        Ok(())
    }
}
