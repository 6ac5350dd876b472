{{- if include "mirrorplane.seedAddRules" . }}
{{- $account := print (include "mirrorplane.name" .) (eq .Values.mode "production" | ternary "-web" "") }}
{{- $name := print (include "mirrorplane.name" .) "-seed-add" }}
# RBAC can't limit a Secret's type, and Kubernetes fills a Secret of this type with any ServiceAccount's token.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "mirrorplane.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        resourceNames: [auto-import-secret]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: serves-the-api
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
  validations:
    - expression: object.type != "kubernetes.io/service-account-token"
      message: mirrorplane may not make auto-import-secret a ServiceAccount's token
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "mirrorplane.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
