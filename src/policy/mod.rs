//! Compiled admission policies, and their evaluation as kube-apiserver does it.
//!
//! A [`Policy`] holds the expressions. A [`Binding`] puts one into force for some requests, with
//! params and actions; an AdmissionPolicy is both at once. Evaluating a binding in a [`Context`]
//! adds to a [`Verdict`]. Messages keep the API server's wording, since people match on it.

mod binding;
mod compile;
mod context;
mod derived;
mod environment;
mod exception;
mod footprint;
mod matching;
mod mutate;
mod params;
mod portable;
mod probe;
mod resources;
mod scrub;
mod semantics;
mod shape;
mod type_check;
mod validate;
mod verdict;

pub(crate) use binding::{Binding, Expansion};
pub(crate) use compile::{Dialect, Policy};
pub(crate) use context::{Context, Doubt, Facts};
pub(crate) use exception::Exception;
pub(crate) use footprint::Footprint;
pub(crate) use mutate::{merge_strategically, mutate, refuse_evasion};
pub(crate) use params::{ParamSource, Params};
pub(crate) use portable::any_applies;
pub(crate) use probe::Probe;
pub(crate) use resources::{Objects, as_looked_up, lacking_right};
pub(crate) use scrub::{SecretValues, redact};
pub(crate) use type_check::{Discovery, type_check_expressions};
pub(crate) use verdict::{Effect, Finding, Verdict};
