#!/usr/bin/env bash
# Runs the benchmarks that are named, or all but the soak. See docs/performance.md.
#
# Those beside a peer need its program and its manifest, of one version, in LANYARD_PEERS:
#   kyverno     The admission controller, and for kyverno-generate also the program
#               kyverno-background-controller. kyverno.yaml has the Namespace `kyverno`, all
#               CRDs, and the chart's output for a release `kyverno` there, with default
#               values and no hooks.
#   gatekeeper  gatekeeper.yaml is from `deploy` in its source.
#   reloader    reloader.yaml is from `deployments/kubernetes` in its source.
set -euo pipefail
cd "$(dirname "$0")/.."

die() {
  echo "bench.sh: $*" >&2
  exit 1
}

command -v h2load >/dev/null || die "h2load is missing. On Debian it is in nghttp2-client."
if ! command -v opa >/dev/null; then
  peers=${LANYARD_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/lanyard}/opa-1.17
  if [[ ! -x $peers/bin/opa ]]; then
    installer=$(command -v micromamba || command -v conda) ||
      die "opa is missing. Put it on PATH, or install micromamba or conda."
    "$installer" create --yes --quiet --prefix "$peers" --override-channels --channel conda-forge opa=1.17
  fi
  PATH=$PATH:$peers/bin
fi

exec cargo bench --locked --bench targets -- "$@"
