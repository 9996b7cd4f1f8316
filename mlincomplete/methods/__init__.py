"""Learning methods, their registry and the rules that turn scores into labels."""
