"""The built-in methods, one a file."""
