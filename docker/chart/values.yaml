# embedded: one pod, with SQLite on a volume. production: a Deployment for each role, on your PostgreSQL and Valkey.
mode: embedded

image:
  # Where you pushed the image that docker/Dockerfile builds. Required.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# What mirrorplane may read and write, as RESOURCE or RESOURCE.GROUP: ingresses.networking.k8s.io.
# A MirrorPolicy must grant the kind as well.
kinds: [secrets, configmaps]

# Whether it gets the rights to import seeds, and to keep their tokens and their charts' values from Secrets.
seeds: true

# With `seeds`: whether the pods that serve the API may create namespaces and write Secrets named auto-import-secret, for
# `mirrorplane seed add`. A ValidatingAdmissionPolicy then keeps them from making that Secret a ServiceAccount's token.
# Without it, web pods can write nothing in the hub.
seedAdd: true

# Whether it may keep revisions in mirrorplane-system, for a source's option rollout. `seeds` includes this right.
keepRevisions: false

# Whether it may read the Secrets in mirrorplane-system, for Notifiers. `seeds` and `keepRevisions` include this right.
notifiers: false

# Whether it may list workloads and Ingresses, to show who uses a mirror.
listConsumers: false

# Whether it may also watch and patch workloads, for the option restart-consumers. This includes listConsumers.
restartConsumers: false

# Whether it may add pull secrets to ServiceAccounts, for the option service-accounts.
attachPullSecrets: false

# More rights, as RBAC rules. Web pods don't get them.
rbac:
  # In the whole hub: [{apiGroups: [rbac.authorization.k8s.io], resources: [roles, clusterroles], verbs: [escalate, bind]}].
  extraRules: []
  # In namespaces that exist already: {argocd: [{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}]}.
  extraRulesIn: {}

serviceAccount:
  annotations: {}
  # In production, web pods have a ServiceAccount of their own.
  webAnnotations: {}

# MIRRORPLANE_* variables, without the prefix: {DIALECTS: "mirrorplane,reflector"}.
settings: {}

# A Secret whose keys become environment variables. Production needs one, with MIRRORPLANE_DATABASE_URL,
# MIRRORPLANE_BROKER_URL and MIRRORPLANE_SECRET_KEY.
existingSecret: ""

# Production only.
replicas: {web: 2, watch: 2, worker: 2, beat: 2}

# One for each Deployment.
podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  # Required. It also sets MIRRORPLANE_PUBLIC_URL to https://HOST, unless `settings` or `extraEnv` has that variable.
  host: ""
  className: ""
  # The Secret with the host's certificate. Leave it empty if the controller or a load balancer has one.
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: false
  # Who may connect, as a NetworkPolicy's `from`. An empty list is nobody; probes and `kubectl port-forward` still work.
  # To the pods that serve the UI and the API:
  webFrom: []
  # To every pod:
  metricsFrom: []
  # A NetworkPolicy's `egress`. An empty list sets no limit.
  egress: []

# Embedded only. The volume is kept when the release is uninstalled.
persistence:
  size: 2Gi
  storageClass: ""

serviceMonitor:
  enabled: false
  # A Secret with a viewer's API token under the key `token`.
  tokenSecret: ""
  labels: {}

# For every pod.
resources:
  requests: {cpu: 50m, memory: 256Mi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# A constraint without a labelSelector spreads each role's own pods.
topologySpreadConstraints: []
# As a pod's env, envFrom, volumes and volumeMounts. A variable in extraEnv replaces the same one in `settings`.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
