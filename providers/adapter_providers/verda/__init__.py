"""Verda."""
