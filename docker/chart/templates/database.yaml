{{- if eq .Values.mode "production" }}
{{- $_ := required "production needs existingSecret, with the database's and the broker's URL and the secret key" .Values.existingSecret }}
{{- $pod := include "mirrorplane.pod" (list . "migrate") }}
# No hook: the new pods wait for it by themselves. A Job can't be changed, so each version of it has a name of its own.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "mirrorplane.name" . }}-migrate-{{ sha256sum $pod | trunc 8 }}
  labels: {{- include "mirrorplane.labels" . | nindent 4 }}
spec:
  backoffLimit: 20
  template: {{- $pod | nindent 4 }}
{{- else }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "mirrorplane.name" . }}
  labels: {{- include "mirrorplane.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.persistence.size }}}
{{- end }}
