"""Packed sequences of tokens."""
