"""What all the other subpackages use: checks of arguments, optional packages and programs."""
