# The view of the cluster.
- apiGroups: [""]
  resources: [nodes, pods, resourcequotas]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list, watch]
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups]
  verbs: [list, watch]
# The mirror and the scale-down guard.
- apiGroups: [""]
  resources: [nodes, nodes/status]
  verbs: [patch]
# `cleanup` reads a node again after a conflict.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
# Events on waiting pods.
- apiGroups: [""]
  resources: [events]
  verbs: [create]
# Detection of the sharing system. Not needed where Config sets sharing.mode.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list]
