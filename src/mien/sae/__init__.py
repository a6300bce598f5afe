"""Sparse autoencoders: their files, their features and their labels."""
