# Config's keys that are passed on as they are: the autoscaler's flag, and the first minor version that has it.
startupTaints: {flag: startup-taint}
startupTaintPrefixes: {flag: startup-taint-prefix, since: 36}
statusTaints: {flag: status-taint}
skipNodesWithLocalStorage: {flag: skip-nodes-with-local-storage}
skipNodesWithSystemPods: {flag: skip-nodes-with-system-pods}
skipNodesWithCustomControllerPods: {flag: skip-nodes-with-custom-controller-pods}
blockingSystemPodDisruptionTimeout: {flag: blocking-system-pod-distruption-timeout, since: 33}
minReplicaCount: {flag: min-replica-count}
maxNodeStartupTime: {flag: max-node-startup-time, since: 35}
allowedSchedulerNames: {flag: allowed-scheduler-names, since: 35}
