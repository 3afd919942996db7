"""Stands in front of another externalgrpc provider, such as the wrapper around the autoscaler's own."""
