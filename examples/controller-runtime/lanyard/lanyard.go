// Package lanyard lets a controller-runtime operator watch Secrets that it does not own, by the
// labels that a Lanyard Tracker sets. It works for ConfigMaps too.
//
// The package is this one file, and knows nothing of the operator around it.
package lanyard

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	trackerPrefix   = "tracker.lanyard.dev/"
	referencePrefix = "ref.lanyard.dev/"
	idLabel         = "lanyard.dev/id"
	fingerprint     = "lanyard.dev/fingerprint"
)

// TrackedBy is the cache option that keeps only the objects of the named Tracker.
func TrackedBy(tracker string) cache.ByObject {
	return cache.ByObject{Label: labels.SelectorFromSet(labels.Set{trackerPrefix + tracker: "true"})}
}

// Changed passes creates, deletes, and the updates that change an object's type, data or labels.
func Changed() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetAnnotations()[fingerprint] != e.ObjectNew.GetAnnotations()[fingerprint] ||
			!maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels())
	}}
}

// ParentsNaming maps an object to the parents that name it, in any namespace.
// The empty list gives their kind.
func ParentsNaming(cached client.Reader, kind client.ObjectList) handler.MapFunc {
	return func(ctx context.Context, object client.Object) []reconcile.Request {
		id := object.GetLabels()[idLabel]
		if id == "" { // It was created with generateName. The id follows in an update.
			return nil
		}
		return requests(ctx, cached, kind, client.MatchingLabels{referencePrefix + id: "true"})
	}
}

// ParentsSelecting maps an object that matches a reference's selector to all parents in its
// namespace. The empty list gives their kind.
func ParentsSelecting(cached client.Reader, kind client.ObjectList, selector labels.Selector) handler.MapFunc {
	return func(ctx context.Context, object client.Object) []reconcile.Request {
		if !selector.Matches(labels.Set(object.GetLabels())) {
			return nil
		}
		return requests(ctx, cached, kind, client.InNamespace(object.GetNamespace()))
	}
}

func requests(ctx context.Context, cached client.Reader, kind client.ObjectList, filter client.ListOption) []reconcile.Request {
	var found []reconcile.Request
	parents := kind.DeepCopyObject().(client.ObjectList)
	err := cached.List(ctx, parents, filter)
	if err == nil {
		err = meta.EachListItem(parents, func(parent runtime.Object) error {
			key := client.ObjectKeyFromObject(parent.(client.Object))
			found = append(found, reconcile.Request{NamespacedName: key})
			return nil
		})
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot list the parents of a tracked object")
	}
	return found
}

// ConfirmMisses returns a client that asks the API server before it says that a Secret or
// ConfigMap does not exist: the cache lacks one that has no label yet. It does not confirm a List.
func ConfirmMisses(cached client.Client, live client.Reader) client.Client {
	return confirming{Client: cached, live: live}
}

type confirming struct {
	client.Client
	live client.Reader
}

func (c confirming) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, object, options...)
	switch object.(type) {
	case *corev1.Secret, *corev1.ConfigMap:
		if apierrors.IsNotFound(err) {
			return c.live.Get(ctx, key, object, options...)
		}
	}
	return err
}
