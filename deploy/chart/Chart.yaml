apiVersion: v2
name: lanyard
description: An admission webhook, policy engine and reconcile loop that knows which resources depend on which Secrets
version: 0.1.0
appVersion: 0.1.0
# Lanyard's exemptions are webhook matchConditions, which are stable from 1.30.
kubeVersion: ">=1.30.0-0"
