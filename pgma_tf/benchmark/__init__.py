"""How near training comes to this machine's limit. docs/speed.md explains the figures."""
