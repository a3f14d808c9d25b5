"""The `boostcore` command."""
