# Headless: its name resolves to every ready replica, and clients spread their work over them.
apiVersion: v1
kind: Service
{{ include "sameseed.metadata" . }}
spec:
  clusterIP: None
  selector: {{- include "sameseed.labels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
