"""The only code that runs a model. `model.py` is the way in."""
