"""How far a trained marker can be trusted, measured on generated text."""
