#!/usr/bin/env bash
# Prints a folder that holds an earlier commit's files and its debug binary `lanyard`,
# after building it if need be. The upgrade test starts from there. It builds once, into
# target/released, with the dependencies that are already compiled.
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."
commit=${1:?usage: $0 COMMIT}
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
home=$target/released/$commit

if [[ ! -x $home/lanyard ]]; then
  mkdir -p "$home"
  git archive "$commit" | tar -x --touch -C "$home" # or cargo would reuse another commit's build
  # As an example it has the tests' features, so it shares their compiled dependencies,
  # and does not replace target/debug/lanyard. A profile of its own does the same for
  # its library, which cargo would otherwise take for the checkout's.
  cp "$home/src/main.rs" "$home/examples/released.rs"
  cargo build --locked --manifest-path "$home/Cargo.toml" --target-dir "$target" --example released \
    --config 'profile.dev.package.lanyard.debug=false' \
    --config 'profile.dev.package.lanyard.incremental=false' >&2
  mv "$target/debug/examples/released" "$home/lanyard"
fi
echo "$home"
