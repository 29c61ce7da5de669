//! Lanyard under Flux and Argo CD, with the files in `examples/gitops`.

mod argo_cd;
mod flux;
mod under_flux;

use serde_json::Value;

use crate::support::project_path;

fn documents(file: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&std::fs::read_to_string(project_path(file)).unwrap()).unwrap()
}
