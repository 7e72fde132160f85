"""Which runs a report is about, what they scored, and the tidy frame that every output is made from."""
