//! The `lanyard` binary as its users run it, alone and against a real kube-apiserver.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test fails by panicking, in its helpers too"
)]

mod audit;
mod budget;
mod callers;
mod certificates;
mod check;
mod confidentiality;
mod connections;
mod cost;
mod defaults;
mod definitions;
mod demo;
mod draft;
mod embedding;
mod examples;
mod explain;
mod exports;
mod faults;
mod generate;
mod getting_started;
mod gitops;
mod guard;
mod hooks;
#[cfg(target_os = "linux")]
mod image;
mod import;
mod install;
mod kubeconfig;
mod labels;
mod layout;
mod limits;
mod match_conditions;
mod operator;
mod outputs;
mod pacing;
mod parity;
mod policies;
mod policy_tools;
mod references;
mod refused_entries;
mod registration;
mod replicas;
mod repository;
mod restarts;
mod scope;
mod secrets;
mod shipped;
mod shipped_trackers;
mod stand_in;
mod standalone;
mod status;
mod stress;
mod support;
mod tenant;
mod tracker_paths;
mod uninstall;
mod waking;
