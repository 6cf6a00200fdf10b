"""What a rank does in the runs of a comparison, whose results sim/compare judges."""
