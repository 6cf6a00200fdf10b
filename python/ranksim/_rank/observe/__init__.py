"""Sees what the ranks of a script do with their files, loaders and optimizers, for sim/watch."""
