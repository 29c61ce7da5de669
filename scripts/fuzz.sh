#!/usr/bin/env bash
# Fuzzes each target in .fuzz for SECONDS with cargo-fuzz, starting from the project's own samples.
set -euo pipefail
cd "$(dirname "$0")/.."

if (($# == 0)); then
  echo "usage: $0 SECONDS [expression|library|manifest|review]..." >&2
  exit 2
fi
seconds=$1
shift
(($# > 0)) || set -- expression library manifest review
command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz

corpus=.fuzz/corpus
if [[ ! -d $corpus ]]; then
  mkdir -p $corpus/{expression,library,manifest,review}
  cp policies/*.yaml policies/trackers/*.yaml $corpus/manifest
  cp examples/review.json benches/targets/inputs/secret-review.json $corpus/review
  grep -v '^#' src/cel/tests/api_server.tsv | cut -f 1 | split -l 1 -a 3 - $corpus/expression/
  grep -ho "'[^']*'" src/cel/tests/api_server.tsv | tr -d "'" | sort -u | split -l 1 -a 3 - $corpus/library/
  key=$corpus/library/key
  openssl ecparam -name prime256v1 -genkey -noout -outform DER -out $key.sec1
  openssl pkcs8 -topk8 -nocrypt -inform DER -in $key.sec1 -outform DER -out $key.pkcs8
  openssl genrsa 1024 | openssl rsa -outform DER -out $key.rsa
  openssl req -x509 -subj /CN=a -addext subjectAltName=DNS:a,IP:::1 -keyform DER -key $key.sec1 -outform DER -out $key.crt
fi

for target in "$@"; do
  # Lanyard has no unsafe code for a sanitizer to check, and without one stable Rust will do.
  cargo fuzz run --fuzz-dir .fuzz --sanitizer none "$target" -- \
    -max_total_time="$seconds" -max_len=4096 -timeout=10 -print_final_stats=1 -verbosity=0
done
