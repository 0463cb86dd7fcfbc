"""A connection to the server, and the rank for which it is opened."""
