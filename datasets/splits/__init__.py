"""Which images each split shows. No pixel is touched here."""
