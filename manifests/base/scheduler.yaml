# Makes the cluster-autoscaler ignore the vGPU resources that live nodes do not show. The adapter fits them card by card.
# If you renamed HAMi's memory, percentage, core or priority resource, add the new name.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResources:
            - nvidia.com/gpumem
            - nvidia.com/gpumem-percentage
            - nvidia.com/gpucores
            - nvidia.com/priority
            - volcano.sh/vgpu-memory-percentage
