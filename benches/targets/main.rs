//! Lanyard's speed and memory, each beside its peer in the same run. See docs/performance.md.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]
#![expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]

mod audit;
mod change;
mod cluster_policies;
mod conditions;
mod engine;
mod generate;
mod isolated;
mod kyverno_generate;
mod measure;
mod memory;
mod operator;
mod peers;
mod policy_engines;
mod reloader;
mod reviews;
mod scaling;
mod simulation;
mod soak;
mod stored;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/system/support/mod.rs"]
mod support;
mod tracking;

const BENCHMARKS: [(&str, fn()); 24] = [
    ("reviews", reviews::throughput),
    ("neighbours", reviews::beside_an_expensive_policy),
    ("memory", memory::many_large_reviews),
    ("stored", stored::a_few_large_objects),
    ("engine", engine::added_latency),
    ("kyverno", policy_engines::kyverno),
    ("cluster-policies", cluster_policies::beside_kyverno),
    ("conditions", conditions::against_the_call),
    ("gatekeeper", policy_engines::gatekeeper),
    ("reloader", reloader::one_rotation),
    ("untracked", tracking::beside_untracked_secrets),
    ("operator", operator::beside_a_cache_of_all_secrets),
    ("pairs", tracking::many_pairs),
    ("crowd", tracking::many_pairs_beside_untracked_secrets),
    ("rotation", change::one_rotation),
    ("selector", change::one_of_a_selection),
    ("missing", change::missing_secrets),
    ("generate", generate::many_copies),
    ("kyverno-generate", kyverno_generate::one_rotation),
    ("quiet", tracking::latency_and_idleness),
    ("scaling", scaling::ten_times_the_input),
    ("simulation", simulation::ten_times_the_parents),
    ("audit", audit::many_objects),
    ("soak", soak::ten_minutes),
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if peers::run(&arguments) {
        return;
    }
    let names = BENCHMARKS.map(|(name, _)| name);
    assert!(arguments.iter().all(|word| names.contains(&word.as_str())), "choose among {names:?}");
    for (name, run) in BENCHMARKS {
        if arguments.is_empty() && name != "soak" || arguments.iter().any(|word| word == name) {
            if !isolated::is_isolated() {
                println!("\n{name}");
            }
            run();
        }
    }
}
