"""What the loader has to know of other libraries."""
