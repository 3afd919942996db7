"""How `simulate` grows with its trace."""
