"""Metrics, selection, statistics, tables and figures, from records alone. No torch."""
