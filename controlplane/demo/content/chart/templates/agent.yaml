apiVersion: v1
kind: ConfigMap
metadata:
  name: agent
data:
  logLevel: {{ .Values.logLevel | quote }}
  seed: {{ .Values.gardener.seed.name | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 2
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers:
        - name: agent
          image: registry.invalid/agent:{{ .Values.image.tag }}
          envFrom:
            - configMapRef: {name: agent}
