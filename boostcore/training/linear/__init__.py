"""Fitting of the linear features of text and vector columns."""
