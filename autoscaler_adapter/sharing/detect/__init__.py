"""Reads each pool's sharing settings from the sharing systems' own objects."""

from autoscaler_adapter.sharing.detect.detected import Detected, detect

__all__ = ["Detected", "detect"]
