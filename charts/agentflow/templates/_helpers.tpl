{{/* The name of the Deployment, the Service and the Lease, and the start of every other name. */}}
{{- define "agentflow.name" -}}
{{- $name := ternary .Release.Name (printf "%s-agentflow" .Release.Name) (contains "agentflow" .Release.Name) -}}
{{- $name | replace "." "-" -}}
{{- end }}

{{- define "agentflow.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{/* Whoever served the default name would get the operator's rights, so that image is never pulled. */}}
{{- define "agentflow.pullPolicy" -}}
{{- $isLocal := eq .Values.image.repository "agentflow.dev/agentflow" -}}
{{ .Values.image.pullPolicy | default (ternary "Never" "IfNotPresent" $isLocal) }}
{{- end }}

{{/* The claim for run directories, or nothing. */}}
{{- define "agentflow.claim" -}}
{{- if .Values.persistence.existingClaim -}}
{{ .Values.persistence.existingClaim }}
{{- else if .Values.persistence.enabled -}}
{{ include "agentflow.name" . }}-state
{{- end -}}
{{- end }}

{{- define "agentflow.selector" -}}
app.kubernetes.io/name: agentflow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "agentflow.labels" -}}
{{ include "agentflow.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of an object that has the release's own name and namespace. */}}
{{- define "agentflow.metadata" -}}
name: {{ include "agentflow.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "agentflow.labels" . | nindent 2 }}
{{- end }}

{{/*
A role and its binding. Takes a dict of root, suffix, rules (YAML), subject (by default the operator) and
namespace (without one, the whole cluster).
*/}}
{{- define "agentflow.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $account := include "agentflow.name" .root -}}
{{- $name := printf "%s-%s" $account .suffix -}}
{{- $metadata := dict "name" $name "labels" (include "agentflow.labels" .root | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
{{- $operator := dict "kind" "ServiceAccount" "name" $account "namespace" .root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- .subject | default $operator | list | toYaml | nindent 2 }}
{{- end }}
