"""How `serve` answers the autoscaler on a large cluster. The method is in docs/operations.md."""
