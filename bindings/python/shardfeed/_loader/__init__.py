"""The Loader, and the objects that only it uses."""
