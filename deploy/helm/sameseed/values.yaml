image:
  # Built from the Dockerfile, and pushed where the cluster can pull it.
  repository: sameseed
  tag: "" # The chart's appVersion, with "-cuda" if there are GPUs.
  pullSecrets: []

replicas: 3 # Unless autoscaling is on.

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 16
  targetCpuPercent: 70

maxUnavailable: 1 # The disruption budget.

# The server starts one thread for each CPU of the limit. Keep the memory limit above its
# --memory-budget, which is 2GiB unless `env` says otherwise.
resources:
  requests: {cpu: "4", memory: 1Gi}
  limits: {cpu: "4", memory: 3Gi}

gpus: 0 # For each replica.
runtimeClassName: "" # Such as "nvidia", where that is not the nodes' default runtime.

tls:
  secretName: "" # Holds tls.crt and tls.key, for the headless service's name.
  requireClientCertificates: false # Signed by ca.crt in the same secret.

tokenSecretName: "" # Holds "tokens", one a line. Needs TLS.

env: {} # Any other flag, such as SAMESEED_MAX_ACTIVE: "512".

nodeSelector: {}
tolerations: []
