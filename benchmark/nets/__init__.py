"""Encoders, decoders, heads and the VAE."""
