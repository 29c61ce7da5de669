#!/usr/bin/env bash
# Builds Lanyard, starts a throwaway control plane on loopback, shows what Lanyard
# does, and leaves both running until Ctrl-C. LANYARD_BIN names a binary to use
# instead of building one.
set -euo pipefail
CDPATH='' cd "$(dirname "$0")/.."

say() { printf '\n== %s\n' "$*"; }
show() {
  printf '$ %s\n' "$*"
  "$@" 2>&1
}
die() {
  echo "demo.sh: $*" >&2
  exit 1
}

for program in curl openssl; do command -v $program >/dev/null || die "$program is needed"; done
if [[ -z ${LANYARD_BIN:-} ]]; then
  command -v cargo >/dev/null || die "cargo is needed: install Rust from https://rustup.rs"
  say "Building Lanyard"
  cargo build --locked
  LANYARD_BIN=${CARGO_TARGET_DIR:-target}/debug/lanyard
fi
tools=$(scripts/tools.sh)

dir=$(mktemp -d)
stop() {
  trap '' INT TERM HUP
  for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$dir"
}
trap stop EXIT
trap 'exit 0' INT TERM HUP
export PATH=$tools:$PATH KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/kubectl-cache
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY

await() { # CONDITION...
  local deadline=$((SECONDS + 150))
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)) || ! kill -0 "$server" 2>/dev/null; then
      tail -n 20 "$dir/lanyard.log" >&2 2>/dev/null || true
      die "gave up waiting for: $*"
    fi
    sleep 0.2
  done
}

say "Starting etcd, kube-apiserver and kube-controller-manager"
scripts/control-plane.sh "$dir" >"$dir/state" &
server=$!
await grep -q ready "$dir/state"
"$LANYARD_BIN" crds | kubectl apply --server-side -f - -f examples/story/database-crd.yaml
kubectl create namespace shop
await kubectl get trackers,admissionpolicies,databases

say "Starting Lanyard, which registers its webhooks"
is_taken() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
port=8443
while is_taken $port; do port=$((port + 1)); done
"$LANYARD_BIN" serve --kubeconfig "$dir/lanyard.kubeconfig" --cert-dir "$dir/lanyard-certs" \
  --listen 127.0.0.1:$port --admin-listen 127.0.0.1:0 \
  --register-url https://127.0.0.1:$port 2>"$dir/lanyard.log" &
server=$!
await grep -q ' ready$' "$dir/lanyard.log"
admin=http://$(sed -n 's/.* listening .*admin=//p' "$dir/lanyard.log")

say "A Tracker says where a Database names its Secret. A policy wants long passwords"
show kubectl apply -f examples/story/tracker.yaml -f examples/story/policy.yaml
dry_secret() { kubectl -n shop create secret generic db --from-literal password=short --dry-run=server; }
is_in_force() {
  kubectl create -f examples/story/database.yaml --dry-run=server -o yaml | grep ref.lanyard.dev && ! dry_secret
}
await is_in_force

say "The Database is labelled at admission, with a warning: its Secret is not there yet"
show kubectl create -f examples/story/database.yaml -o 'jsonpath={.metadata.labels}'
echo

say "A bad Secret is denied"
if show kubectl -n shop create secret generic db --from-literal password=short; then die "it was admitted"; fi

stamp() { kubectl -n shop get database orders -o 'jsonpath={.metadata.annotations.example\.com/reconcile-requested}'; }
last=''
stamp_changed() { [[ $(stamp) != "$last" ]]; }
await_stamp() {
  await stamp_changed
  last=$(stamp)
  echo "Database orders has example.com/reconcile-requested: $last"
}

say "A good one is labelled at admission, and its arrival wakes the Database"
show kubectl -n shop create secret generic db --from-literal password=a-long-first-password -o 'jsonpath={.metadata.labels}'
echo
await_stamp

say "One selector leads from the Secret to all that use it"
id=$(kubectl -n shop get secret db -o 'jsonpath={.metadata.labels.lanyard\.dev/id}')
show kubectl get databases -A -l "ref.lanyard.dev/$id"

say "Relabelling the Secret wakes nobody. Rotating it wakes the Database, once"
show kubectl -n shop label secret db team=orders
show kubectl -n shop patch secret db -p '{"stringData":{"password":"a-long-second-password"}}'
await_stamp
wakeups() { curl --silent "$admin/metrics" | grep '^lanyard_wakeups_total'; }
is_counted() { [[ $(wakeups) != *' 1' ]]; }
await is_counted
echo "One wake-up for the Secret's arrival, one for its rotation: $(wakeups)"

say "Who has the new password, and may the old one be revoked?"
show "$LANYARD_BIN" rotation -n shop secret/db --wait 1m

say "It is all still running. To look around, in another terminal:"
echo "  export KUBECONFIG=$KUBECONFIG PATH=\"$tools:\$PATH\""
echo "  kubectl get lanyard"
echo "  tail -f $dir/lanyard.log"
echo "Ctrl-C stops and removes it."
wait "$server"
