"""Finding and loading users' methods, encoders, sources and shortcuts."""
