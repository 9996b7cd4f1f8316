"""A trained model: a fitted method with its feature encoding and label names."""
