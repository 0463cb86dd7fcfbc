"""How borrowed samples become batches, whichever process or thread does the work."""
