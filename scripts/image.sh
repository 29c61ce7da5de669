#!/usr/bin/env bash
# Makes the image from a binary that is already built, with no container engine,
# as an archive for containerd, kind or Docker. See docs/operations.md.
set -euo pipefail

die() {
  echo "$*" >&2
  exit 2
}
(($# == 3)) || die "usage: $0 BINARY NAME:TAG ARCHIVE"
[[ $(uname -s) == Linux ]] || die "image.sh: this needs Linux. Elsewhere, use the Dockerfile."
binary=$(realpath -- "$1") reference=$2 archive=$3 scripts=$(dirname "$0")
name_and_tag='^([A-Za-z0-9.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*:[A-Za-z0-9_][A-Za-z0-9._-]*$'
[[ $reference =~ $name_and_tag ]] || die "image.sh: $reference is not of the form NAME:TAG"

# The settings are the Dockerfile's, so that the two images cannot drift apart.
setting() { sed -n "s/^$1 //p" "$scripts/../Dockerfile"; }
ports=$(setting EXPOSE | sed -E 's|[0-9]+|"&/tcp":{}|g; s/ /,/g')
config="{
  \"User\": \"$(setting USER)\", \"Env\": [\"$(setting ENV)\"], \"ExposedPorts\": {$ports},
  \"Entrypoint\": $(setting ENTRYPOINT), \"Cmd\": $(setting CMD)
}"

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
"$scripts/image/root.sh" "$binary" "$root"
"$scripts/image/pack.sh" "$root" "$reference" "$config" >"$archive"
