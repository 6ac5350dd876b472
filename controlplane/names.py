"""Names that mean the same to every app."""

HUB = "hub"
CLUSTER_LABEL = "mirrorplane.io/cluster"
SYSTEM_NAMESPACE = "mirrorplane-system"
AUTO_IMPORT_SECRET = "auto-import-secret"
