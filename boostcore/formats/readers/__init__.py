"""Readers that convert other libraries' models to a Model, one module per library."""
