"""Reads each pool's sharing settings from the sharing systems' own objects."""
