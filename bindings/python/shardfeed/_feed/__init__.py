"""A loader's connection to the server, and its place in the stream."""
