"""Detects rows that are not independent: copies, repeated entities and time order. Start at detection.py."""
