"""The dial: find a persona's subspaces, calibrate them, and scale them."""
