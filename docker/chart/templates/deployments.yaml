{{- range $command, $replicas := eq .Values.mode "production" | ternary .Values.replicas (dict "serve" 1) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "mirrorplane.name" $ }}-{{ $command }}
  labels: {{- include "mirrorplane.labels" $ | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    type: {{ eq $command "serve" | ternary "Recreate" "RollingUpdate" }}
  selector:
    matchLabels:
      {{- include "mirrorplane.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $command }}
  template: {{- include "mirrorplane.pod" (list $ $command) | nindent 4 }}
{{- end }}
