#!/usr/bin/env bash
# Runs the tests, after installing the control plane's programs if need be.
# Arguments go to `cargo test`. Unless RUST_TEST_THREADS is set, it runs two tests more than
# there are cores. It names the programs and peers that are missing. See docs/testing.md.
set -euo pipefail

complete=true
need() { # PROGRAM ADVICE
  command -v "$1" >/dev/null && return
  echo "test.sh: $1 is missing. $2" >&2
  complete=false
}

compiler=${CC:-cc}
need cargo "Install Rust: https://rustup.rs"
need "${compiler%% *}" "Install a C compiler (Debian: build-essential; macOS: xcode-select --install)."
need curl "Install it with your system's package manager."
need openssl "Install it with your system's package manager."
need python3 "Install it with your system's package manager."
$complete || exit 1

# Installs once here, so that parallel tests don't each start a download.
KUBEBUILDER_ASSETS=$("$(dirname "$0")/tools.sh")
export KUBEBUILDER_ASSETS

# Most tests wait on a control plane, whose programs spend a quarter less CPU when they collect less often.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(getconf _NPROCESSORS_ONLN) + 2))} GOGC=${GOGC:-400}

cd "$(dirname "$0")/.."

# The tests that need the corpus or a peer are marked as ignored. With the corpus, all that can run do.
arguments=(--locked "$@")
if [[ -d ${LANYARD_CORPUS:-../shared/corpus} && $* != *-ignored* ]]; then
  [[ " $* " == *" -- "* ]] || arguments+=(--)
  arguments+=(--include-ignored)
  needs_peer() { # PROGRAM TESTS
    [[ -n ${LANYARD_PEERS:-} && -e $LANYARD_PEERS/$1 ]] && return
    echo "test.sh: leaving out $2, since LANYARD_PEERS has no $1" >&2
    arguments+=(--skip "$2")
  }
  needs_peer reloader restarts::reloader::reloader_itself_does_what_the_table_says
  needs_peer cert-manager-controller on_node::real_cert_manager
  needs_peer kyverno import::real_kyverno
  needs_peer kustomize-controller gitops::under_flux
fi
exec cargo test "${arguments[@]}"
