"""Where prompts come from: users' files and the built-in sets."""
