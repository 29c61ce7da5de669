// The reconciler of examples/controller-runtime without Lanyard: all Secrets are cached, and a
// field index finds their parents. It is built within that example's module.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"example.com/database-operator/database"
)

const index = "spec.passwordSecretRef.name"

func main() {
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	ctx := ctrl.SetupSignalHandler()
	database.AddToScheme(scheme.Scheme)
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	runtime.Must(err)
	runtime.Must(mgr.GetFieldIndexer().IndexField(ctx, &database.Database{}, index, func(db client.Object) []string {
		return []string{db.(*database.Database).Spec.PasswordSecretRef.Name}
	}))
	cached := mgr.GetClient()
	parents := func(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
		filters := []client.ListOption{client.InNamespace(secret.GetNamespace())}
		if !database.EncryptionKeys.Matches(labels.Set(secret.GetLabels())) {
			filters = append(filters, client.MatchingFields{index: secret.GetName()})
		}
		var list database.DatabaseList
		if err := cached.List(ctx, &list, filters...); err != nil {
			ctrl.Log.Error(err, "Cannot list Databases")
		}
		for _, db := range list.Items {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&db)})
		}
		return requests
	}
	runtime.Must(ctrl.NewControllerManagedBy(mgr).
		For(&database.Database{}).
		Owns(&corev1.Secret{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(parents)).
		Complete(reconcile.AsReconciler(cached, &database.Reconciler{Client: cached, Live: cached})))
	runtime.Must(mgr.Start(ctx))
}
