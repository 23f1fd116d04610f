{{- if and .Values.executors.allow.kvm (eq .Values.executors.kvm.resource "agentflow.dev/kvm") }}
{{- $selector := dict "app.kubernetes.io/name" "agentflow" "app.kubernetes.io/instance" .Release.Name }}
{{- $_ := set $selector "app.kubernetes.io/component" "kvm" }}
{{- $labels := merge (dict) $selector (include "agentflow.labels" . | fromYaml) -}}
# A device plugin, which offers /dev/kvm on each machine that has it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "agentflow.name" . }}-kvm
  namespace: {{ .Values.executors.docker.reaperNamespace | default .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      # Wherever a worker may be.
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: plugin
          image: {{ include "agentflow.image" . | quote }}
          imagePullPolicy: {{ include "agentflow.pullPolicy" . }}
          command: [agentflow, vm, offer]
          workingDir: /
          securityContext:
            # The kubelet's directory is root's.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [MKNOD]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
{{- end }}
