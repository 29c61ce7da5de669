#!/usr/bin/env bash
# Runs COMMAND as root of new namespaces in which a kubelet can run. It has no rights
# on the machine and no route out, and all that it starts ends with it. Each PATH
# stays in reach, even below a private folder such as /root. See docs/testing.md.
#
# The user, network, mount and process namespaces are new. Outside them, their root is user
# 200000. /run, /var/lib and /var/log are in memory. It needs unshare, setpriv, mount and ip.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() {
  echo "isolate.sh: $*" >&2
  exit 1
}

is_closed() { [[ -d $1 && $(stat -c %A "$1") != *[xt] ]]; }

# Covers the first folder on the way to each path that is closed to other users,
# and mounts the path back in.
share() { # PATH...
  local path folder closed descriptor
  local -A descriptors=()
  for path; do
    exec {descriptor}<"$path"
    descriptors[$path]=$descriptor
  done
  for path; do
    folder=$path closed=''
    while folder=$(dirname "$folder") && [[ $folder != / ]]; do
      if is_closed "$folder"; then closed=$folder; fi
    done
    [[ -z $closed ]] || mount -t tmpfs -o mode=755 tmpfs "$closed"
    descriptor=${descriptors[$path]}
    if [[ ! -e $path ]]; then
      if [[ -d /dev/fd/$descriptor ]]; then mkdir -p "$path"; else install -D /dev/null "$path"; fi
      mount --no-canonicalize --bind "/proc/self/fd/$descriptor" "$path"
    fi
    exec {descriptor}<&-
  done
}

# Only a process outside a user namespace can give it a range of users.
map_users_of() { # PID
  while [[ $(readlink "/proc/$1/ns/user") == "$(readlink /proc/self/ns/user)" ]]; do sleep 0.01; done
  for map in uid_map gid_map; do echo '0 200000 70000' >"/proc/$1/$map" || kill "$1"; done
}

furnish() {
  for folder in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $folder; done
  mount --make-rshared /
  mkdir -m 1777 /run/tmp
  ip link set lo up
  ip address add 10.96.0.1/32 dev lo # the Service `kubernetes`
  ip link add cni0 up address 02:00:00:00:00:01 type bridge
  ip address add 10.244.0.1/24 dev cni0
  ip address add fd00:10:244::1/64 dev cni0 nodad
}

# Each stage ends by running this script again, one namespace further in.
self=$(realpath "$0")
case ${1:-} in
  --stage=share)
    shift
    paths=()
    while [[ $1 == --share=* ]]; do
      path=$(realpath -e -- "${1#*=}")
      if is_closed "$path"; then paths+=("$path"/*); else paths+=("$path"); fi
      shift
    done
    # A folder comes before what is in it.
    mapfile -t paths < <(printf '%s\n' "$self" "${paths[@]}" | LC_ALL=C sort -u)
    umask 022
    share "${paths[@]}"
    map_users_of $$ &
    exec unshare --user --keep-caps "$self" --stage=enter "$@"
    ;;
  --stage=enter)
    until grep -q . /proc/self/gid_map; do sleep 0.01; done
    exec setpriv --reuid 0 --regid 0 --clear-groups --pdeathsig KILL \
      unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc "$self" --stage=run "${@:2}"
    ;;
  --stage=run)
    furnish
    unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
    export LANYARD_ISOLATED=true TMPDIR=/run/tmp HOME=/run/tmp
    cd /
    # bash stays the first process, which must reap the containers' orphans.
    "${@:2}"
    ;;
  *)
    [[ $# -gt 0 && ${!#} != --share=* ]] || die "usage: $0 [--share=PATH]... COMMAND..."
    [[ $(uname -s) == Linux ]] || die "a node needs Linux"
    ((EUID == 0)) || die "a node needs root, to map a range of users into its namespace"
    for program in unshare setpriv mount ip; do
      command -v $program >/dev/null || die "a node needs $program, from util-linux or iproute2"
    done
    exec unshare --mount "$self" --stage=share "$@"
    ;;
esac
