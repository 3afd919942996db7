"""Each pool's size and members, kept in step with its back end."""
