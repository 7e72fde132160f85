"""Whether the fast path works on this GPU."""
