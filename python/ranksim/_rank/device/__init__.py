"""CUDA, for a script that asks for it."""
