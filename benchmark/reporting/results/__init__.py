"""Which runs a report is about, and which candidate of each row."""
