"""The formats on disk. No torch."""
