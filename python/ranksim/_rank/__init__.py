"""What runs inside a rank's process. It translates calls for the simulator and never judges them."""
