apiVersion: v2
name: mirrorplane
description: Mirrors Kubernetes objects across namespaces and clusters, and installs controllers on a fleet
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
