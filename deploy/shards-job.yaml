# One pod for each shard of a model, each generating in its own process. Every pod writes
# rank-N.safetensors to a shared volume; afterwards, check that they make the whole model:
#
#   kubectl create configmap sameseed-model --from-file=model.yaml=examples/llama3-8b.yaml
#   kubectl apply -f deploy/shards-job.yaml
#   sameseed verify /weights/rank-*.safetensors --manifest examples/llama3-8b.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: sameseed-shards
spec:
  completionMode: Indexed
  completions: 8 # Also the world size in --shard below.
  parallelism: 8
  backoffLimit: 8
  # Bad input fails the same way every time.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gen
          image: sameseed:1.2.0 # Built from the Dockerfile, and pushed where the cluster can pull it.
          command: [sameseed]
          args:
            - gen
            - /model/model.yaml
            - --shard=$(RANK)/8
            - --output=/weights/rank-$(RANK).safetensors
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests: {cpu: "2", memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: model, mountPath: /model, readOnly: true}
            - {name: weights, mountPath: /weights}
      volumes:
        - name: model
          configMap: {name: sameseed-model}
        - name: weights
          persistentVolumeClaim: {claimName: sameseed-weights} # ReadWriteMany.
