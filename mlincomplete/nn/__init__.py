"""The backpropagation engine: layers, losses, optimisers and schedules, independent of methods and I/O."""
