apiVersion: v2
name: lanyard
description: An admission webhook, policy engine and reconcile loop that knows which resources depend on which Secrets
version: 0.3.0
appVersion: 0.3.0
# Lanyard's exemptions are webhook matchConditions, which are stable from 1.30.
kubeVersion: ">=1.30.0-0"
