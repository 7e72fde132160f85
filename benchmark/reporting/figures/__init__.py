"""What each figure shows, and drawing it."""
