# Kinds that have a Secret made, besides those of the shipped Trackers.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: cloudnative-pg}
spec:
  parent: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster}
  references:
    - name: secrets
      role: Output
      expression: "['-app', '-superuser', '-ca', '-server', '-replication'].map(end, object.metadata.name + end)"
---
# cert-manager makes a Certificate for each of these Secrets.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: issued-for-ingresses}
spec:
  parent:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    when: >-
      object.metadata.?annotations.orValue({}).exists(key, value,
        key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
  references:
    - {name: certificates, role: Output, paths: ["$.spec.tls[*].secretName"]}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: issued-for-gateways}
spec:
  parent:
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    when: >-
      object.metadata.?annotations.orValue({}).exists(key, value,
        key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
  references:
    - {name: certificates, role: Output, paths: ["$.spec.listeners[*].tls.certificateRefs[*]"]}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: bucket-claims}
spec:
  parent: {apiVersion: objectbucket.io/v1alpha1, kind: ObjectBucketClaim}
  references:
    - {name: login, role: Output, paths: [$.metadata.name]}
    - {name: address, kind: ConfigMap, role: Output, paths: [$.metadata.name]}
---
# OpenShift issues a certificate for a Service that asks for one.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: issued-for-services}
spec:
  parent: {apiVersion: v1, kind: Service}
  references:
    - name: certificates
      role: Output
      paths:
        - $.metadata.annotations['service.alpha.openshift.io/serving-cert-secret-name']
        - $.metadata.annotations['service.beta.openshift.io/serving-cert-secret-name']
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: rook}
spec:
  parent: {apiVersion: ceph.rook.io/v1, kind: CephCluster}
  references:
    - name: secrets
      role: Output
      expression: >-
        ['rook-ceph-mon', 'rook-ceph-config', 'rook-ceph-dashboard-password',
         'rook-csi-rbd-node', 'rook-csi-rbd-provisioner', 'rook-csi-cephfs-node', 'rook-csi-cephfs-provisioner']
    - {name: monitors, kind: ConfigMap, role: Output, expression: "['rook-ceph-mon-endpoints']"}
---
# OpenShift Data Foundation makes a CephCluster of it.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: data-foundation}
spec:
  parent: {apiVersion: ocs.openshift.io/v1, kind: StorageCluster}
  references:
    - name: secrets
      role: Output
      expression: "['rook-csi-rbd-node', 'rook-csi-rbd-provisioner', 'rook-csi-cephfs-node', 'rook-csi-cephfs-provisioner']"
