"""Adapters for other tools. Each module needs only its own tool, and boostcore needs none of them."""
