# For a cluster that manages itself. The namespace is that of its MachineDeployments, as in config.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: autoscaler-adapter-cluster-api
  namespace: default
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machines, machinesets]
    verbs: [list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments/scale, machines]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [delete]
  # Machine templates, whose kind differs by provider. Narrow it to yours: awsmachinetemplates, say.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: autoscaler-adapter-cluster-api
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: autoscaler-adapter-cluster-api}
subjects:
  - {kind: ServiceAccount, name: autoscaler-adapter, namespace: kube-system}
