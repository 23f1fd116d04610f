{{- $stateDir := "/var/lib/agentflow" -}}
{{- $limits := .Values.limits | default dict -}}
{{- range append (values ($limits.namespaces | default dict)) ($limits.default | default dict) -}}
{{- if and .budget (not (include "agentflow.claim" $)) -}}
{{- fail "a budget in `limits` needs `persistence`, or each new operator Pod would start it afresh" -}}
{{- end -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "agentflow.metadata" . | nindent 2 }}
spec:
  # Run directories have one writer. Workers carry on while it is replaced.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "agentflow.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "agentflow.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "agentflow.name" . }}
      enableServiceLinks: false
      # On SIGTERM the operator gives up the Lease, so that its successor need not wait.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise every start would walk all run directories, and open private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if .Values.persistence.chown }}
      initContainers:
        - name: chown
          image: {{ include "agentflow.image" . | quote }}
          imagePullPolicy: {{ include "agentflow.pullPolicy" . }}
          command: [chown, "65532:65532", {{ $stateDir }}]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: {{ $stateDir }}}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "agentflow.image" . | quote }}
          imagePullPolicy: {{ include "agentflow.pullPolicy" . }}
          command: [agentflow, operator]
          args:
            - --namespace={{ .Release.Namespace }}
            - --service={{ include "agentflow.name" . }}
            - --identity=$(POD_NAME)
            - --state-dir={{ $stateDir }}
            - --image={{ include "agentflow.image" . }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- with .Values.workers.defaults }}
            - {{ printf "--worker-defaults=%s" (toJson .) | quote }}
            {{- end }}
            {{- range .Values.workers.allowedServiceAccounts }}
            - --allow-service-account={{ . }}
            {{- end }}
            - {{ printf "--executors=%s" (toJson .Values.executors) | quote }}
            - {{ printf "--limits=%s" (toJson $limits) | quote }}
            {{- range .Values.gateway.allowedOrigins }}
            - {{ printf "--allow-origin=%s" . | quote }}
            {{- end }}
            {{- range .Values.posting.allowedOrigins }}
            - {{ printf "--allow-recipient=%s" . | quote }}
            {{- end }}
            {{- range .Values.triggers.gitHosts }}
            - {{ printf "--git-host=%s" . | quote }}
            {{- end }}
            {{- with .Values.triggers.webhookOrigin }}
            - {{ printf "--webhook-origin=%s" . | quote }}
            {{- end }}
            {{- if .Values.workspace.storageClass }}
            - --workspace-storage-class={{ .Values.workspace.storageClass }}
            - --workspace-size={{ .Values.workspace.size }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: AGENTFLOW_LOG_FORMAT, value: {{ .Values.logFormat | quote }}}
            {{- /* Each thread would otherwise keep what it has freed from the others. */}}
            - {name: MALLOC_ARENA_MAX, value: "1"}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: health, containerPort: 8081}
            - {name: api, containerPort: 8443}
            - {name: webhook, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
            - {name: link, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Only the leader is ready. Workers cannot reconnect before that, so it is asked often.
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: {{ $stateDir }}}
      volumes:
        - name: state
          {{- with include "agentflow.claim" . }}
          persistentVolumeClaim:
            claimName: {{ quote . }}
          {{- else }}
          emptyDir: {}
          {{- end }}
