"""Turns settings into objects. It alone imports the clouds' back ends."""
