"""One module for each format of SAE file, and what they share."""
