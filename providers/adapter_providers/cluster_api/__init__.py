"""Pools that are Cluster API MachineDeployments."""
