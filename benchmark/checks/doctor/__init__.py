"""Finding out, before a sweep, whether it will work here."""
