"""Neural network methods."""
