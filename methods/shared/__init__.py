"""The interface of every method, and what several built-in ones have in common."""
