#!/usr/bin/env bash
# Fills DIR with the image's files: the binary, the libraries that it links to, and
# the CA roots for hooks on HTTPS. The Dockerfile and scripts/image.sh both run this.
set -euo pipefail
binary=$1 dir=$2

# The libraries are this machine's, so the binary must be one that runs here.
"$binary" --version >/dev/null || {
  echo "root.sh: $binary does not run on this machine" >&2
  exit 1
}

umask 022
install -D -m 755 "$binary" "$dir/usr/local/bin/lanyard"
install -D -m 644 {,"$dir"}/etc/ssl/certs/ca-certificates.crt
# A static binary has none, and ldd fails on it.
for library in $(ldd "$binary" 2>/dev/null | grep -o '/[^ ]*'); do
  install -D -m 755 "$library" "$dir$library"
done
