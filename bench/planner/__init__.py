"""How near the planner comes to the cheapest purchase, and how fast it is."""
