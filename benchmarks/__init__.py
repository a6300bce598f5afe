"""Mien's measurements: `make bench` for speed, `make evidence` for what a dial does to replies."""
