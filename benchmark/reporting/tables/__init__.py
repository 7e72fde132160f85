"""What each table holds, and its caption."""
