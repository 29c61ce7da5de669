//! What is in `deploy`. No kubelet runs, so local processes stand in for the pods.

mod cert_manager;
mod chart;
mod helm;
mod lifecycle;
mod neighbours;
mod permissions;
mod release;
mod traffic;
