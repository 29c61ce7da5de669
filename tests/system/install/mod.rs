//! What is in `deploy`. Outside `on_node` no kubelet runs, so local processes stand in for the pods.

mod cert_manager;
mod chart;
pub(crate) mod helm;
mod injection;
mod leftovers;
mod lifecycle;
mod monitoring;
mod neighbours;
mod on_node;
mod permissions;
mod release;
mod traffic;
