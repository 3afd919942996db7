apiVersion: apps/v1
kind: Deployment
metadata:
  name: autoscaler-adapter
  namespace: kube-system
spec:
  template:
    spec:
      automountServiceAccountToken: false
      priorityClassName: null
      containers:
        - name: adapter
          env:
            - {name: PROJECT_NAME, value: default-my-manifest} # the InputManifest's NAMESPACE-NAME
            - {name: CLUSTER_NAME, value: my-cluster}
            - {name: MANAGER_HOSTNAME, value: manager}
            - {name: MANAGER_PORT, value: "50055"}
            - {name: ADAPTER_PORT, value: "8086"}
        - name: cluster-autoscaler
          volumeMounts:
            - {name: kubeconfig, mountPath: /etc/workload-cluster, readOnly: true}
      volumes:
        - name: kubeconfig
          # PROJECT_NAME-CLUSTER_NAME-kubeconfig. Before Claudie v0.16 the name has a hash:
          # kubectl get secrets -n claudie -l claudie.io/output=kubeconfig
          secret: {secretName: default-my-manifest-my-cluster-kubeconfig}
