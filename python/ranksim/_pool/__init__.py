"""Starts and ends the ranks' processes. Nothing here imports torch into the user's own process."""
