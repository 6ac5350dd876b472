# What the demo applies to mirrorplane.
apiVersion: mirrorplane.io/v1
kind: MirrorPolicy
metadata: {name: widgets}
spec:
  kinds: [Widget.v1.example.com]
  sourceNamespaces: [platform]
  targetNamespaces: ["team-*"]
---
apiVersion: mirrorplane.io/v1
kind: MirrorSource
metadata: {name: wildcard-tls}
spec:
  source: {kind: Secret.v1, namespace: certs, name: wildcard-tls}
  targetNamespaceSelector: ingress=public
