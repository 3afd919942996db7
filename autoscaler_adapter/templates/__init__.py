"""Works out what a new node of a pool will look like."""
