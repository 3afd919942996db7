"""Where pods fit and which nodes to add. Pure: no I/O and no clock."""
