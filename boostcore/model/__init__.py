"""A fitted model as immutable dataclasses."""
