"""Which pods a drain evicts, and where the scheduler would put them."""
