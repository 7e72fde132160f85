"""Auditing a model that is already trained: what its score moves with, and how each group fares."""
