#!/usr/bin/env bash
# Runs a throwaway etcd, kube-apiserver and kube-controller-manager in the
# foreground, and prints "ready" once /readyz passes and the namespace `default` exists.
# The namespace, garbage-collector, Deployment and ClusterRole aggregation controllers
# then start, each under its own service account. RBAC is on, and from Kubernetes 1.34
# MutatingAdmissionPolicy. The ServiceAccount admission plugin is off.
#
#   --no-controllers      Skips kube-controller-manager.
#   --controller=NAME     Also runs that controller.
#   --for-node            Serves a real node: port 443, the default controllers and the
#                         ServiceAccount plugin. It works only under scripts/isolate.sh.
#   --audit               Writes DIR/audit.log: JSON lines at Metadata level, in blocking
#                         mode, for the stages ResponseStarted and ResponseComplete.
#   --until-stdin-closes  Stops when stdin ends, so a killed test leaves no process behind.
#   --apiserver=FLAG      Passes a flag to kube-apiserver.
#
# DIR gets each server's log, etcd's Unix sockets, `kubeconfig` for the user admin, and
# `lanyard.kubeconfig` for the user lanyard, whose requests the audit log tells apart.
# Both are in system:masters. The API server takes a free loopback port from 10000 to 31999.
#
# The servers end with the script, even if it is killed. If one dies, the script prints the
# end of its log and exits with 1. SIGUSR1 kills the API server and starts it again. SIGUSR2
# also takes a snapshot of etcd in between, or goes back to the one that it took.
set -euo pipefail

usage() {
  echo "usage: $0 [--no-controllers | --for-node] [--audit] [--until-stdin-closes] [--apiserver=FLAG]... [--controller=NAME]... DIR" >&2
  exit 2
}

dir='' controllers=true for_node=false audit=false watch_stdin=false flags=()
controller_names=namespace,garbagecollector,deployment,clusterrole-aggregation
for arg in "$@"; do
  case $arg in
    --no-controllers) controllers=false ;;
    --for-node) for_node=true ;;
    --audit) audit=true ;;
    --until-stdin-closes) watch_stdin=true ;;
    --apiserver=*) flags+=("${arg#*=}") ;;
    --controller=*) controller_names+=,${arg#*=} ;;
    -*) usage ;;
    *) if [[ -z $dir ]]; then dir=$arg; else usage; fi ;;
  esac
done
[[ -n $dir ]] || usage
if $for_node && [[ -z ${LANYARD_ISOLATED:-} ]]; then
  echo "control-plane.sh: --for-node listens on every address, so run it under scripts/isolate.sh" >&2
  exit 2
fi

bin=$("$(dirname "$0")/tools.sh" </dev/null)
umask 077
mkdir -p "$dir"
CDPATH='' cd "$dir"
rm -rf etcd-data etcd-snapshot etcd-client:0 etcd-peer:0 audit.log # an earlier run's
# A proxy would take calls to webhooks off loopback.
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY

etcd='' apiserver='' manager='' stdin_reader=''

# No trap runs on SIGKILL. This subshell sees its pipe close however the script
# ends, and kills the processes that announced themselves on it.
exec 9> >(
  trap '' INT TERM HUP
  while read -r variable pid; do
    [[ $variable != stopped ]] || exit 0
    printf -v "$variable" %s "$pid"
  done
  for pid in $etcd $apiserver $manager $stdin_reader; do kill -KILL "$pid" 2>/dev/null || true; done
)

# Runs a command in the background and puts its process id in VARIABLE. Without
# the explicit <&0, a background job reads /dev/null.
start() { # VARIABLE COMMAND...
  sh -c 'echo "$0 $$" >&9; exec "$@" 9>&-' "$@" <&0 &
  printf -v "$1" %s $!
}

stop() {
  exec 2>/dev/null # bash would announce each killed job
  for pid in $(jobs -p); do
    kill -KILL "$pid" || true
    wait "$pid" || true
  done
  echo stopped >&9
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

fail() { # NAME PROBLEM
  echo "control-plane.sh: $1 $2. The end of $PWD/$1.log:" >&2
  tail -n 20 "$1.log" >&2
  exit 1
}

exited() { [[ -n $1 ]] && ! kill -0 "$1" 2>/dev/null; }
port_taken() { grep -q 'failed to listen.*address already in use' kube-apiserver.log; }

# Polls, because bash 3.2 has no `wait -n`.
supervise() {
  if exited "$stdin_reader"; then exit 0; fi
  if exited "$etcd"; then fail etcd exited; fi
  if exited "$apiserver" && ! port_taken; then fail kube-apiserver exited; fi
  if exited "$manager"; then fail kube-controller-manager exited; fi
}

await() { # NAME CONDITION...
  local deadline=$((SECONDS + 120))
  until "${@:2}"; do
    supervise
    ((SECONDS < deadline)) || fail "$1" "was not ready after 120 s"
    sleep 0.25
  done
}

if $watch_stdin; then start stdin_reader cat >/dev/null; fi

# webpki refuses a CA certificate as a leaf, so there are two certificates.
# P-256 keys take no time to make. The commands also suit macOS's LibreSSL.
cat >openssl.cnf <<END
[req]
distinguished_name = dn
[dn]
[authority]
basicConstraints = critical,CA:TRUE
keyUsage = critical,keyCertSign
[server]
basicConstraints = critical,CA:FALSE
extendedKeyUsage = serverAuth
subjectAltName = IP:127.0.0.1,IP:10.96.0.1,DNS:localhost
END
{
  openssl ecparam -name prime256v1 -genkey -noout -out ca.key &&
    openssl ecparam -name prime256v1 -genkey -noout -out apiserver.key &&
    openssl req -config openssl.cnf -new -x509 -sha256 -days 365 -extensions authority \
      -subj /CN=lanyard-test-ca -key ca.key -out ca.crt &&
    openssl req -config openssl.cnf -new -subj /CN=kube-apiserver -key apiserver.key |
    openssl x509 -req -sha256 -days 365 -extfile openssl.cnf -extensions server \
      -CA ca.crt -CAkey ca.key -set_serial 2 -out apiserver.crt
} 2>openssl.log || fail openssl failed

secret=$(openssl rand -hex 16)
cat >tokens.csv <<END
admin-$secret,admin,1,"system:masters"
lanyard-$secret,lanyard,2,"system:masters"
END

flags+=(
  --etcd-servers unix://etcd-client:0
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none
  --tls-cert-file apiserver.crt --tls-private-key-file apiserver.key
  --service-account-key-file apiserver.key --service-account-signing-key-file apiserver.key
  --service-account-issuer https://kubernetes.default.svc
  --token-auth-file tokens.csv --authorization-mode RBAC
  --service-cluster-ip-range 10.96.0.0/16 --allow-privileged
)
case ${LANYARD_KUBERNETES_VERSION:-} in
  1.3[0-3].*) ;; # MutatingAdmissionPolicy is beta from 1.34 on
  *) flags+=(--feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true) ;;
esac
if $for_node; then
  # Webhook calls go straight to a pod's address, so no kube-proxy is needed.
  flags+=(--bind-address 0.0.0.0 --enable-aggregator-routing --kubelet-preferred-address-types InternalIP)
  manager_flags=(--root-ca-file ca.crt)
else
  flags+=(--bind-address 127.0.0.1 --disable-admission-plugins ServiceAccount)
  manager_flags=(--controllers "$controller_names")
fi
if $audit; then
  cat >audit-policy.yaml <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, Panic]
rules: [{level: Metadata}]
END
  flags+=(--audit-policy-file audit-policy.yaml --audit-log-path audit.log --audit-log-mode blocking)
fi

# etcd 3.4 starts on Arm only when told to.
case $(uname -m) in aarch64 | arm64) export ETCD_UNSUPPORTED_ARCH=arm64 ;; esac

# Unix sockets in DIR cannot collide with another instance's. etcd wants their
# names to look like host:port. The short timeouts hasten its one election.
start_etcd() {
  start etcd "$bin/etcd" --data-dir etcd-data --unsafe-no-fsync --enable-grpc-gateway=false \
    --heartbeat-interval 20 --election-timeout 100 \
    --listen-client-urls unix://etcd-client:0 --advertise-client-urls unix://etcd-client:0 \
    --listen-peer-urls unix://etcd-peer:0 --initial-advertise-peer-urls unix://etcd-peer:0 \
    --initial-cluster default=unix://etcd-peer:0 >etcd.log 2>&1
  # The API server backs off if its first dial fails.
  await etcd test -S etcd-client:0
}
start_etcd

# Only binding a port proves that it is free. Nothing connects to the port until
# this server's own log says that it holds it.
bound_or_refused() { grep -q 'Serving securely on' kube-apiserver.log || port_taken; }
for attempt in {1..20}; do
  port=$((10000 + 0x$(openssl rand -hex 2) % 22000)) # below every system's ephemeral range
  if $for_node; then port=443; fi                      # where pods look for it
  start apiserver "$bin/kube-apiserver" "${flags[@]}" --secure-port "$port" >kube-apiserver.log 2>&1
  await kube-apiserver bound_or_refused
  port_taken || break
  wait "$apiserver" || true
  ((attempt < 20)) || fail kube-apiserver "found no free port"
done

kubeconfig_for() { # USER
  cat <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: $1}}]
users: [{name: $1, user: {token: $1-$secret}}]
clusters:
  - name: test
    cluster:
      server: https://127.0.0.1:$port
      certificate-authority-data: $(openssl base64 -A -in ca.crt)
END
}
kubeconfig_for admin >kubeconfig
kubeconfig_for lanyard >lanyard.kubeconfig

get() {
  curl --disable --silent --fail --max-time 5 --output /dev/null --cacert ca.crt \
    --header "Authorization: Bearer admin-$secret" "https://127.0.0.1:$port$1"
}
await kube-apiserver get /readyz
await kube-apiserver get /api/v1/namespaces/default

if $controllers; then
  start manager "$bin/kube-controller-manager" --kubeconfig kubeconfig \
    --secure-port 0 --leader-elect=false --use-service-account-credentials \
    "${manager_flags[@]}" >kube-controller-manager.log 2>&1
fi

# Takes a snapshot, or goes back to the one that it took.
snapshot_or_restore() {
  kill "$etcd"
  wait "$etcd" 2>/dev/null || true
  rm -f etcd-client:0 etcd-peer:0
  if [[ -d etcd-snapshot ]]; then
    rm -r etcd-data
    mv etcd-snapshot etcd-data
  else
    cp -R etcd-data etcd-snapshot
  fi
  start_etcd
}
restart_apiserver() { # COMMAND_IN_BETWEEN
  kill -KILL "$apiserver"
  wait "$apiserver" 2>/dev/null || true
  apiserver=''
  "$1"
  start apiserver "$bin/kube-apiserver" "${flags[@]}" --secure-port "$port" >>kube-apiserver.log 2>&1
}
in_between=''
trap 'in_between=true' USR1
trap 'in_between=snapshot_or_restore' USR2

echo ready
while supervise; do
  if [[ -n $in_between ]]; then
    step=$in_between in_between=''
    restart_apiserver "$step"
  fi
  sleep 0.2
done
