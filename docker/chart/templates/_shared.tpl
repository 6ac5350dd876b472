{{- define "mirrorplane.name" -}}
{{ contains "mirrorplane" .Release.Name | ternary .Release.Name (print .Release.Name "-mirrorplane") | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "mirrorplane.labels" -}}
app.kubernetes.io/name: mirrorplane
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The command whose pods serve the UI and the API. */}}
{{- define "mirrorplane.front" -}}
{{ eq .Values.mode "production" | ternary "web" "serve" }}
{{- end }}

{{/* The template of a pod that runs one command. It takes a list of the root and that command. */}}
{{- define "mirrorplane.pod" -}}
{{- $command := last . -}}
{{- with first . -}}
metadata:
  labels:
    {{- include "mirrorplane.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ $command }}
  annotations: {{ toJson .Values.podAnnotations }}
spec:
  {{- if has $command (list "migrate" "beat") }}
  automountServiceAccountToken: false
  {{- else }}
  serviceAccountName: {{ include "mirrorplane.name" . }}
  {{- end }}
  restartPolicy: {{ eq $command "migrate" | ternary "OnFailure" "Always" }}
  # Links to a Service named mirrorplane would look like settings.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  affinity: {{ toJson .Values.affinity }}
  containers:
    - name: mirrorplane
      image: "{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      {{- if eq $command "migrate" }}
      args: [migrate]
      {{- else }}
      args: [{{ $command }}, --bind, "0.0.0.0:8000"]
      ports:
        - {name: http, containerPort: 8000}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 5
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 10
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        timeoutSeconds: 10
      {{- end }}
      env:
        {{- range $name, $value := .Values.settings }}
        - {name: MIRRORPLANE_{{ upper $name | trimPrefix "MIRRORPLANE_" }}, value: {{ quote $value }}}
        {{- end }}
      {{- with .Values.existingSecret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      resources: {{ toJson .Values.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: data
      {{- if eq $command "serve" }}
      persistentVolumeClaim: {claimName: {{ include "mirrorplane.name" . }}}
      {{- else }}
      emptyDir: {}
      {{- end }}
    # Helm's working files hold values and credentials, so they stay off the node's disk.
    - name: tmp
      emptyDir: {medium: Memory}
{{- end }}
{{- end }}
