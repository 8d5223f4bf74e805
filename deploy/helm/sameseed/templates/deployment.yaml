{{- if and (or .Values.tokenSecretName .Values.tls.requireClientCertificates) (not .Values.tls.secretName) }}
{{- fail "tokens and client certificates need tls.secretName" }}
{{- end }}
{{- $env := dict "SAMESEED_LISTEN" "0.0.0.0:50051" "SAMESEED_HEALTH_LISTEN" "0.0.0.0:50052" "SAMESEED_METRICS_LISTEN" "0.0.0.0:9464" }}
{{- if .Values.tls.secretName }}
{{- $env = merge $env (dict "SAMESEED_TLS_CERT" "/secrets/tls/tls.crt" "SAMESEED_TLS_KEY" "/secrets/tls/tls.key") }}
{{- end }}
{{- if .Values.tls.requireClientCertificates }}
{{- $env = set $env "SAMESEED_TLS_CLIENT_CA" "/secrets/tls/ca.crt" }}
{{- end }}
{{- if .Values.tokenSecretName }}
{{- $env = set $env "SAMESEED_TOKEN_FILE" "/secrets/tokens/tokens" }}
{{- end }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpus }}
{{- /* The server then starts, and stays healthy, only with a GPU that passes its self-test. */}}
{{- $env = set $env "SAMESEED_DEVICE" "cuda" }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" .Values.gpus)) }}
{{- end }}
{{- $secrets := dict "tls" .Values.tls.secretName "tokens" .Values.tokenSecretName }}
apiVersion: apps/v1
kind: Deployment
{{ include "sameseed.metadata" . }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "sameseed.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sameseed.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Service links would add variables whose names start with SAMESEED_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sameseed.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default (print .Chart.AppVersion (ternary "-cuda" "" (gt (int .Values.gpus) 0))) }}"
          env:
            {{- range $name, $value := merge (deepCopy .Values.env) $env }}
            - {name: {{ $name }}, value: {{ $value | quote }}}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
          # Kubernetes' gRPC probes speak only plaintext, so health has a port of its own.
          startupProbe: {grpc: {port: 50052}, periodSeconds: 2, failureThreshold: 30}
          readinessProbe: {grpc: {port: 50052}, periodSeconds: 2, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 50052, service: liveness}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 4}
          resources: {{ toJson $resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /secrets/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}
        {{- end }}
        {{- end }}
