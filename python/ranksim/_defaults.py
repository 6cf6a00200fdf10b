"""What the pytest plugin and the checks leave for one another."""

from collections import deque

# What the plugin's flags have set, for checks that leave those keywords out.
values: dict[str, str] = {}

# The latest clean reports that hold a warning or a notice. Without the plugin, nothing takes them.
remarks: deque[str] = deque(maxlen=16)
