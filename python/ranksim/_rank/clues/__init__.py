"""What a rank observes of itself, for the checks and their reports."""
