"""Turns settings into objects. The only importer of adapter_providers."""
