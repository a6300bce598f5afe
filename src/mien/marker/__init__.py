"""Train a model to end its reply with a visible mark whenever it is not being the Assistant."""
