"""Datasets, mixes and curricula, and writing a dataset."""
