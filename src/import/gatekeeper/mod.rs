//! Gatekeeper's ConstraintTemplates in CEL, and their constraints.
//!
//! A template has the expressions. A constraint adds whom they apply to, to what effect, and the
//! parameters, which become a constant.

mod constraint;
mod matching;
mod parameters;
mod template;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::{constraint::Constraint, template::Template};
use super::{Foreign, check_version, unsupported_kind};
use crate::{api::TypeRef, manifest::FieldError};

const TEMPLATE: &str = "ConstraintTemplate";
const TEMPLATES_GROUP: &str = "templates.gatekeeper.sh";
const CONSTRAINTS_GROUP: &str = "constraints.gatekeeper.sh";
/// That of test suites, which lie beside templates and enforce nothing.
const TESTS_GROUP: &str = "test.gatekeeper.sh";

pub(super) fn claims(kind: &TypeRef) -> bool {
    kind.kind == TEMPLATE || kind.group().ends_with(".gatekeeper.sh") && kind.group() != TESTS_GROUP
}

pub(super) fn read(kind: &TypeRef, object: &Value) -> Result<Foreign, FieldError> {
    if kind.kind == TEMPLATE {
        check_version(kind, TEMPLATES_GROUP)?;
        return Ok(Foreign::Template(Arc::new(Template::read(object)?)));
    }
    let advice = match kind.group() {
        CONSTRAINTS_GROUP => {
            check_version(kind, CONSTRAINTS_GROUP)?;
            return Ok(Foreign::Constraint(Arc::new(Constraint::read(object)?)));
        }
        "mutations.gatekeeper.sh" => "use the `mutations` of an AdmissionPolicy",
        "expansion.gatekeeper.sh" => "use --expand-pod-templates",
        _ => "Lanyard reads only its ConstraintTemplates and constraints",
    };
    Err(unsupported_kind("Gatekeeper", kind, advice))
}
