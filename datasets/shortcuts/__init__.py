"""One file a kind of shortcut."""
