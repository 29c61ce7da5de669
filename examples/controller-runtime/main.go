// An operator that caches only the Secrets that its Databases use. See README.md.
package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"example.com/database-operator/database"
	"example.com/database-operator/lanyard"
)

var (
	metricsAddress = flag.String("metrics-bind-address", "0", "where to serve /metrics; 0 for nowhere")
	probeAddress   = flag.String("health-probe-bind-address", "0", "where to serve /healthz; 0 for nowhere")
	leaseNamespace = flag.String("lease-namespace", "", "where to elect a leader; empty for no election")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(); err != nil {
		ctrl.Log.Error(err, "The operator stopped")
		os.Exit(1)
	}
}

func run() error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("loading the kubeconfig: %w", err)
	}
	database.AddToScheme(scheme.Scheme)
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}: lanyard.TrackedBy("databases"),
		}},
		Metrics:                 metrics.Options{BindAddress: *metricsAddress},
		HealthProbeBindAddress:  *probeAddress,
		LeaderElection:          *leaseNamespace != "",
		LeaderElectionNamespace: *leaseNamespace,
		LeaderElectionID:        "database-operator",
	})
	if err != nil {
		return fmt.Errorf("creating the manager: %w", err)
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return fmt.Errorf("adding the probe: %w", err)
	}
	if err := addController(mgr); err != nil {
		return fmt.Errorf("adding the controller: %w", err)
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

func addController(mgr ctrl.Manager) error {
	cached, live := mgr.GetClient(), mgr.GetAPIReader()
	reconciler := &database.Reconciler{Client: lanyard.ConfirmMisses(cached, live), Live: live}
	naming := lanyard.ParentsNaming(cached, &database.DatabaseList{})
	selecting := lanyard.ParentsSelecting(cached, &database.DatabaseList{}, database.EncryptionKeys)
	changed := builder.WithPredicates(lanyard.Changed())
	return ctrl.NewControllerManagedBy(mgr).
		For(&database.Database{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(naming), changed).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(selecting), changed).
		Complete(reconcile.AsReconciler(cached, reconciler))
}
