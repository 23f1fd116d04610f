{{- with .Values.executors.allow.docker }}
{{- $docker := $.Values.executors.docker }}
{{- $name := printf "%s-reaper" (include "agentflow.name" $) }}
{{- $home := $docker.reaperNamespace | default $.Release.Namespace }}
{{- $selector := dict "app.kubernetes.io/name" "agentflow" "app.kubernetes.io/instance" $.Release.Name }}
{{- $_ := set $selector "app.kubernetes.io/component" "reaper" }}
{{- $labels := merge (dict) $selector (include "agentflow.labels" $ | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" $home "labels" $labels }}
{{- if kindIs "invalid" $docker.group }}
{{- fail "executors.allow.docker needs executors.docker.group, the id of the group that owns the engine's socket" }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{- $rules := "- {apiGroups: [\"\"], resources: [pods], verbs: [get]}" }}
{{- $subject := dict "kind" "ServiceAccount" "name" $name "namespace" $home }}
{{- range . }}
{{- include "agentflow.grant" (dict "root" $ "suffix" "reaper" "namespace" . "rules" $rules "subject" $subject) }}
{{- end }}
---
# Removes the containers of worker Pods that are gone.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $labels | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      nodeSelector: {{ toJson $docker.nodeSelector }}
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      # Wherever a worker may be.
      tolerations: [{operator: Exists}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        supplementalGroups: [{{ int64 $docker.group }}]
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: reaper
          image: {{ include "agentflow.image" $ | quote }}
          imagePullPolicy: {{ include "agentflow.pullPolicy" $ }}
          command: [agentflow, pod, reaper]
          env:
            - {name: DOCKER_HOST, value: "unix:///run/agentflow/docker.sock"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: docker, mountPath: /run/agentflow/docker.sock}
      volumes:
        - name: docker
          hostPath: {path: {{ quote $docker.socket }}, type: Socket}
{{- end }}
