# Config's keys that are passed on as they are, with the autoscaler's flag for each.
startupTaints: startup-taint
startupTaintPrefixes: startup-taint-prefix
statusTaints: status-taint
skipNodesWithLocalStorage: skip-nodes-with-local-storage
skipNodesWithSystemPods: skip-nodes-with-system-pods
skipNodesWithCustomControllerPods: skip-nodes-with-custom-controller-pods
blockingSystemPodDisruptionTimeout: blocking-system-pod-distruption-timeout
minReplicaCount: min-replica-count
maxNodeStartupTime: max-node-startup-time
allowedSchedulerNames: allowed-scheduler-names
