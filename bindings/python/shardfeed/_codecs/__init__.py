"""Turning fields into Python values, and back."""
