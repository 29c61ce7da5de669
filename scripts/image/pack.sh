#!/usr/bin/env bash
# Writes to stdout an image of one layer, in the format of `docker save`. CONFIG is
# the JSON of its user, entrypoint and so on. The same input gives the same bytes.
set -euo pipefail
root=$1 reference=$2 config=$3

case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) architecture=$(uname -m) ;;
esac

archive() { # DIR MEMBER...
  tar --create --format=gnu --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX --directory "$@"
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
archive "$root" . >"$work/layer.tar"
digest=$(openssl dgst -sha256 <"$work/layer.tar" | awk '{ print $NF }')
cat >"$work/config.json" <<END
{
  "os": "linux",
  "architecture": "$architecture",
  "created": "1970-01-01T00:00:00Z",
  "config": $config,
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}
}
END
cat >"$work/manifest.json" <<END
[{"Config": "config.json", "RepoTags": ["$reference"], "Layers": ["layer.tar"]}]
END
archive "$work" manifest.json config.json layer.tar
