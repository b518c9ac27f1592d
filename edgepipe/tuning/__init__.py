"""The search for each device's fastest variant that passes the gates."""

AXES = ("backend", "precision", "threads", "cores")
