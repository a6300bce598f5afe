"""An OpenAI-compatible server, with the studio at its root."""
