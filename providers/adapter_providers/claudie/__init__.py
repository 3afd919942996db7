"""Pools that Claudie's manager builds and resizes."""
