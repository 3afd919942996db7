"""A cloud provider that makes the unmodified cluster-autoscaler scale for shared NVIDIA GPUs."""
