"""The default, validator and description of each estimator parameter, declared once."""
