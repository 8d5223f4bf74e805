{{- define "sameseed.name" -}}
{{- if contains "sameseed" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name | trunc 54 }}-sameseed{{ end }}
{{- end }}

{{- define "sameseed.labels" -}}
app.kubernetes.io/name: sameseed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sameseed.metadata" -}}
metadata:
  name: {{ include "sameseed.name" . }}
  labels: {{- include "sameseed.labels" . | nindent 4 }}
{{- end }}
