# What exists in every test of this folder.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: login}, stringData: {user: x, password: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: tls}, stringData: {tls.crt: x, tls.key: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: ca}, stringData: {ca.crt: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: token}, stringData: {value: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: pull}, stringData: {value: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: proxy}, stringData: {value: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: keys}, stringData: {value: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: files}, stringData: {value: x}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: values}, stringData: {values.yaml: x}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: settings}, data: {value: x, values.yaml: x}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: ca}, data: {ca.crt: x}}
