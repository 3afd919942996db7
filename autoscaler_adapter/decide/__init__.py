"""The decisions about a live cluster, with no thread, clock or I/O."""
