# Prometheus alert rules. For the Prometheus operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: autoscaler-adapter
    rules:
      - alert: AutoscalerAdapterAbsent
        expr: absent(autoscaler_adapter_inputs_valid)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No adapter is being scraped. If none runs, no pool scales.
      - alert: AutoscalerAdapterNotCalled
        expr: min(autoscaler_adapter_last_refresh_age_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The cluster-autoscaler has stopped calling the adapter. Read the autoscaler's log.
      - alert: AutoscalerAdapterViewStale
        expr: autoscaler_adapter_cluster_view_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The adapter cannot see the cluster, so steering is open and GPU pools do not shrink.
      - alert: AutoscalerAdapterCannotPatchNodes
        expr: autoscaler_adapter_node_patches_failing > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nodes lack their totals or their marks. Check RBAC and admission webhooks.
      - alert: AutoscalerAdapterInputInvalid
        expr: autoscaler_adapter_inputs_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An input file has errors. The last good one is in use, and a restart would fail.
      - alert: AutoscalerAdapterPoolLeftOut
        expr: autoscaler_adapter_pools_left_out > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A pool cannot be resolved or read. The log names the field to set.
      - alert: AutoscalerAdapterLaunchesFailing
        expr: avg_over_time(autoscaler_adapter_pool_paused[30m]) > 0.5
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} keeps failing to launch usable nodes.
      - alert: AutoscalerAdapterBackEndFailing
        expr: sum by (pool) (rate(autoscaler_adapter_cloud_call_errors_total{call="read"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The back end of pool {{ $labels.pool }} cannot be read.
      - alert: AutoscalerAdapterFloorUnanswered
        expr: max_over_time(autoscaler_adapter_steering_open{reason="floor-unanswered"}[10m]) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The autoscaler ignores the floor of pool {{ $labels.pool }}. Is --enforce-node-group-min-size set?
      - alert: AutoscalerAdapterPodFitsButWaits
        expr: autoscaler_adapter_steering_open{reason=~"fits-but-waits|did-not-land"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The scheduler refuses a pod that fits pool {{ $labels.pool }}. Read its Events.
      - alert: AutoscalerAdapterPodsUnplaceable
        expr: autoscaler_adapter_unplaceable_pods > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods fit no node and no pool. Their NoPoolFits Events say why."
      # The autoscaler may wait 20 minutes before it removes a node that shows no GPU.
      - alert: AutoscalerAdapterNodesUnhealthy
        expr: autoscaler_adapter_unhealthy_nodes > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} still has nodes with dead cards. The status says why they stay.
      - alert: AutoscalerAdapterSlowCalls
        expr: |
          histogram_quantile(0.99, sum by (le, method) (rate(autoscaler_adapter_rpc_seconds_bucket[10m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} is nearing the autoscaler's 5 s deadline. Give the adapter more CPU."
