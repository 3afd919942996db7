"""The threads, clocks and I/O around the decision core."""
