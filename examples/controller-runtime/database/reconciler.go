package database

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// EncryptionKeys picks the same Secrets as the selector in deploy/tracker.yaml.
var EncryptionKeys = mustParse("example.com/encryption-key, !example.com/from-backup")

// resync bounds how long a change goes unseen when it comes and goes while Lanyard is down.
const resync = 10 * time.Minute

// A Reconciler writes each Database's bundle, the Secret <name>-bundle.
type Reconciler struct {
	Client client.Client
	// Live reads from the API server.
	Live client.Reader
}

// A problem is for the user to fix. The fix causes an event, so it needs no retry.
type problem struct{ reason, message string }

func (p problem) Error() string { return p.message }

// Reconcile brings the bundle up to date, and reports the outcome in the condition Ready.
func (r *Reconciler) Reconcile(ctx context.Context, db *Database) (reconcile.Result, error) {
	if !db.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, nil // The garbage collector deletes the bundle.
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Bundled", ObservedGeneration: db.Generation}
	err := r.writeBundle(ctx, db)
	if p, ok := errors.AsType[problem](err); ok {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, p.reason, p.message
	} else if err != nil {
		return reconcile.Result{}, fmt.Errorf("writing the bundle: %w", err)
	}
	if meta.SetStatusCondition(&db.Status.Conditions, ready) {
		if err := r.Client.Status().Update(ctx, db); err != nil {
			return reconcile.Result{}, fmt.Errorf("writing the status: %w", err)
		}
	}
	return reconcile.Result{RequeueAfter: resync}, nil
}

func (r *Reconciler) writeBundle(ctx context.Context, db *Database) error {
	bundle := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name + "-bundle"}}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, bundle, func() error {
		if bundle.UID != "" && !metav1.IsControlledBy(bundle, db) {
			return problem{"NameTaken", fmt.Sprintf("Secret %s belongs to someone else", bundle.Name)}
		}
		data, err := gather(ctx, r.Client, db)
		if err == nil && dropsAnEntry(bundle.Data, data) {
			data, err = gather(ctx, r.Live, db) // The key may only have lost its label.
		}
		if err != nil {
			return err
		}
		bundle.Data = data
		return controllerutil.SetControllerReference(db, bundle, r.Client.Scheme())
	})
	return err
}

// gather returns what belongs in the bundle: "password", and "key.<name>" for each encryption key.
func gather(ctx context.Context, reader client.Reader, db *Database) (map[string][]byte, error) {
	ref := db.Spec.PasswordSecretRef
	var login corev1.Secret
	err := reader.Get(ctx, client.ObjectKey{Namespace: db.Namespace, Name: ref.Name}, &login)
	if apierrors.IsNotFound(err) {
		return nil, problem{"SecretMissing", fmt.Sprintf("Secret %s does not exist", ref.Name)}
	} else if err != nil {
		return nil, err
	}
	password, ok := login.Data[ref.Key]
	if !ok {
		return nil, problem{"KeyMissing", fmt.Sprintf("Secret %s has no key %s", ref.Name, ref.Key)}
	}
	data := map[string][]byte{"password": password}

	var keys corev1.SecretList
	err = reader.List(ctx, &keys, client.InNamespace(db.Namespace), client.MatchingLabelsSelector{Selector: EncryptionKeys})
	if err != nil {
		return nil, err
	}
	for _, key := range keys.Items {
		// One faulty key must not hold up every Database in the namespace.
		if value, ok := key.Data["key"]; ok {
			data["key."+key.Name] = value
		}
	}
	return data, nil
}

func dropsAnEntry(before, after map[string][]byte) bool {
	for name := range before {
		if _, ok := after[name]; !ok {
			return true
		}
	}
	return false
}

func mustParse(selector string) labels.Selector {
	parsed, err := labels.Parse(selector)
	utilruntime.Must(err)
	return parsed
}
