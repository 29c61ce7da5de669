#!/usr/bin/env bash
# Copies the CRDs and definitions into the chart, and renders its defaults as
# plain manifests into deploy/manifests. Given a folder, it only renders, into
# that. See docs/testing.md.
set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname "$0")/.." && pwd)
out=${1:-$root/deploy/manifests}
helm=$("$root/scripts/tools.sh")/helm
header='# Generated from deploy/chart by scripts/manifests.sh.'

# Copies, because Flux cannot follow a link out of a chart in Git.
if (($# == 0)); then
  rm -rf "$root/deploy/chart/policies"
  for folder in policies policies/optional policies/trackers; do
    mkdir "$root/deploy/chart/$folder"
    cp "$root/$folder"/*.yaml "$root/deploy/chart/$folder/"
  done
  cp "$root/deploy/crds.yaml" "$root/deploy/chart/crds/"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The host is reserved, so a forgotten image can never pull a stranger's.
"$helm" template lanyard "$root/deploy/chart" --namespace lanyard-system --kube-version 1.34.0 \
  --set image=image.invalid/lanyard --output-dir "$work" >"$work/log" 2>&1 || {
  cat "$work/log" >&2
  exit 1
}

mkdir -p "$out"
# Only its own files go, in case the folder holds others.
for file in "$out"/*.yaml; do
  if [[ -f $file && $(head -n 1 "$file") == "$header" ]]; then rm "$file"; fi
done

cat >"$out/namespace.yaml" <<EOF
$header
apiVersion: v1
kind: Namespace
metadata:
  name: lanyard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
EOF
cat >"$out/kustomization.yaml" <<EOF
$header
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
EOF
export LC_ALL=C # the order of the files
for file in "$work"/lanyard/templates/*.yaml; do
  {
    echo "$header"
    sed -e 1d -e '/^# Source: /d' -e '/^$/d' "$file"
  } >"$out/${file##*/}"
  echo "  - ${file##*/}" >>"$out/kustomization.yaml"
done
