"""From records to one tidy frame, to tables and figures, to their files. No torch."""
