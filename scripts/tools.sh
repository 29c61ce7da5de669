#!/usr/bin/env bash
# Prints the folder that holds etcd, kube-apiserver, kube-controller-manager,
# kubectl and helm, after installing them if need be. With --node, the folder of
# what a node needs besides: kubelet, kube-scheduler, and Debian's containerd, runc,
# CNI plugins and busybox, which it unpacks without installing a service.
#
# The programs come from the first source that applies:
# 1. KUBEBUILDER_ASSETS. Those that the folder lacks come from the next source, and the
#    folder stays as it is. A folder with none of the five is an error. The default is
#    LANYARD_PEERS, if that holds a kube-apiserver.
# 2. conda-forge, if micromamba or conda is on PATH.
# 3. The projects' downloads for Linux on x86-64 and Arm64; Kubernetes publishes no servers
#    for macOS. Their SHA-256 files catch a damaged download, but not a compromised server.
#    LANYARD_KUBERNETES_URL, LANYARD_ETCD_URL and LANYARD_HELM_URL replace the base URLs.
#
# LANYARD_KUBERNETES_VERSION chooses another Kubernetes for 2 and 3. Installs go into
# LANYARD_TOOLS_DIR, by default ${XDG_CACHE_HOME:-$HOME/.cache}/lanyard, which is safe to
# delete. Each appears whole or not at all, so concurrent and interrupted calls are safe.
# Later calls use no network.
set -euo pipefail

kubernetes_version=${LANYARD_KUBERNETES_VERSION:-1.34.3}
etcd_version=3.4.16
helm_version=4.2.0
programs='etcd kube-apiserver kube-controller-manager kubectl helm'
kubernetes_url=${LANYARD_KUBERNETES_URL:-https://dl.k8s.io/release}
etcd_url=${LANYARD_ETCD_URL:-https://github.com/etcd-io/etcd/releases/download}
helm_url=${LANYARD_HELM_URL:-https://get.helm.sh}

say() { echo "tools.sh: $*" >&2; }
die() {
  say "$@"
  exit 1
}
absolute() { (CDPATH='' cd -- "$1" && pwd); }

if [[ -n ${LANYARD_PEERS:-} && -x $LANYARD_PEERS/kube-apiserver ]]; then
  KUBEBUILDER_ASSETS=${KUBEBUILDER_ASSETS:-$LANYARD_PEERS}
fi
name=etcd-$etcd_version-helm-$helm_version node=false
conda_packages=("kubernetes-client=$kubernetes_version" "etcd=$etcd_version" "kubernetes-helm=$helm_version")
if [[ ${1:-} == --node ]]; then
  name=node node=true programs='kubelet kube-scheduler'
  conda_packages=("kubernetes-node=$kubernetes_version")
  unset KUBEBUILDER_ASSETS
fi

assets='' missing=$programs
if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  [[ -d $KUBEBUILDER_ASSETS ]] || die "KUBEBUILDER_ASSETS is not a folder: $KUBEBUILDER_ASSETS"
  assets=$(absolute "$KUBEBUILDER_ASSETS")
  missing=''
  for program in $programs; do
    [[ -x $assets/$program ]] || missing="${missing:+$missing }$program"
  done
  if [[ -z $missing ]]; then
    echo "$assets"
    exit
  fi
  # envtest's folders lack two programs. A folder that lacks all is a mistake.
  [[ $missing != "$programs" ]] || die "KUBEBUILDER_ASSETS ($assets) holds none of: $programs"
fi

cache=${LANYARD_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/lanyard}
mkdir -p "$cache"
cache=$(absolute "$cache")
home=$cache/kubernetes-$kubernetes_version-$name-$(uname -s)-$(uname -m)
[[ -z $assets ]] || home=$home-$(echo "$assets $missing" | cksum | cut -d ' ' -f 1)
if [[ -d $home/bin ]]; then
  echo "$home/bin"
  exit
fi

from_conda() { # MICROMAMBA_OR_CONDA
  say "installing from conda-forge with $1"
  "$1" create --yes --quiet --prefix "$work/env" --override-channels --channel conda-forge \
    "kubernetes-server=$kubernetes_version" "${conda_packages[@]}" >&2 ||
    die "$1 could not install $missing. Set KUBEBUILDER_ASSETS to a folder that holds them."
  # They are Go programs that need nothing else from the environment.
  for program in $missing; do mv "$work/env/bin/$program" "$work/bin/"; done
}

fetch() { # URL FILE
  curl --fail --silent --show-error --location --retry 3 --output "$2" "$1" ||
    die "could not download $1"
}

download() { # URL CHECKSUMS_URL
  local name=${1##*/} expected actual
  say "downloading $1"
  fetch "$2" "$work/checksums"
  fetch "$1" "$work/$name"
  # Kubernetes publishes a bare sum for each file, etcd and Helm lines of "SUM NAME".
  expected=$(awk -v name="$name" 'NF == 1 || $2 == name { print $1; exit }' "$work/checksums")
  actual=$(openssl dgst -sha256 <"$work/$name" | awk '{ print $NF }')
  [[ $actual == "$expected" ]] ||
    die "wrong checksum for $name: its SHA-256 is $actual, but $2 gives ${expected:-none}"
}

from_releases() {
  local arch url archive
  [[ $(uname -s) == Linux ]] ||
    die "Kubernetes publishes no server binaries for macOS or any system but Linux." \
      "Install micromamba or conda, or set KUBEBUILDER_ASSETS to a folder that holds: $programs"
  case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64 | arm64) arch=arm64 ;;
    *) die "no downloads for $(uname -m). Set KUBEBUILDER_ASSETS to a folder that holds: $programs" ;;
  esac
  for program in $missing; do
    if [[ $program == etcd ]]; then
      url=$etcd_url/v$etcd_version archive=etcd-v$etcd_version-linux-$arch
      download "$url/$archive.tar.gz" "$url/SHA256SUMS"
      tar -xzf "$work/$archive.tar.gz" -C "$work" --no-same-owner --strip-components 1 "$archive/etcd"
    elif [[ $program == helm ]]; then
      archive=helm-v$helm_version-linux-$arch.tar.gz
      download "$helm_url/$archive" "$helm_url/$archive.sha256sum"
      tar -xzf "$work/$archive" -C "$work" --no-same-owner --strip-components 1 "linux-$arch/helm"
    else
      url=$kubernetes_url/v$kubernetes_version/bin/linux/$arch/$program
      download "$url" "$url.sha256"
    fi
    chmod +x "$work/$program"
    mv "$work/$program" "$work/bin/"
  done
}

# Unpacked and not installed, so that no service starts.
from_debian() {
  local packages=(containerd runc containernetworking-plugins busybox-static)
  command -v apt-get >/dev/null || die "a node needs Debian's packages: ${packages[*]}"
  (cd "$work" && apt-get download -qq "${packages[@]}" >&2) ||
    die "could not download ${packages[*]}. Try after \`apt-get update\`."
  for package in "$work"/*.deb; do dpkg -x "$package" "$work/debian"; done
  for program in containerd containerd-shim-runc-v2 ctr runc busybox bridge host-local loopback; do
    mv "$(find "$work/debian" -type f -perm -u+x -name "$program")" "$work/bin/"
  done
}

# The folder is assembled aside and appears in one rename, so an interrupted run
# installs nothing, and there is no lock to go stale.
work=$(mktemp -d "$cache/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM HUP
mkdir "$work/bin"

if [[ -n $assets ]]; then
  say "KUBEBUILDER_ASSETS ($assets) lacks: $missing"
  for program in $programs; do
    [[ ! -x $assets/$program ]] || ln -s "$assets/$program" "$work/bin/"
  done
fi
if $node; then from_debian; fi
if command -v micromamba >/dev/null; then
  from_conda micromamba
elif command -v conda >/dev/null; then
  from_conda conda
else
  from_releases
fi

mkdir -p "$home"
# The rename fails if a concurrent call finished first, and its folder will do.
error=$(mv "$work/bin" "$home/" 2>&1) || [[ -d $home/bin ]] || die "$error"
echo "$home/bin"
