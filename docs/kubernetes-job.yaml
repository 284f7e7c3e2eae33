# A job of two workers to start from. It has not been run on a cluster.
apiVersion: v1
kind: Service
metadata: {name: mtl}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: mtl}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: mtl}
spec:
  podSelector: {matchLabels: {job-name: mtl}}
  ingress: [{from: [{podSelector: {matchLabels: {job-name: mtl}}}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: mtl}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 10
  template:
    spec:
      subdomain: mtl
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      containers:
        - name: mtl
          image: YOUR-IMAGE  # with mtl and its gpu extra
          command: [mtl, train, /shared/config.yaml, --out, /shared/runs/big, --set, train.device=gpu]
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - name: TF_CONFIG
              value: '{"cluster": {"worker": ["mtl-0.mtl:2222", "mtl-1.mtl:2222"]}, "task": {"type": "worker", "index": $(INDEX)}}'
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: shared, mountPath: /shared}]
      volumes:
        - {name: shared, persistentVolumeClaim: {claimName: YOUR-READ-WRITE-MANY-CLAIM}}
