#!/usr/bin/env bash
# Runs `go VERB ARGUMENTS` in examples/controller-runtime, tuned for a short build rather than a
# fast program. All verbs get the same flags, so that they share one build cache.
set -euo pipefail
cd "$(dirname "$0")/../examples/controller-runtime"
export CGO_ENABLED=0 GOGC=400
exec go "$1" -buildvcs=false -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "${@:2}"
