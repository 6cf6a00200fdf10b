"""What the pytest plugin's flags have set, for checks that leave those keywords out."""

values: dict[str, str] = {}
