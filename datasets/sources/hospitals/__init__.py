"""One reader for each hospital of the `chest_xray` source."""
