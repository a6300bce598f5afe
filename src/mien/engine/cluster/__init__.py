"""Run a model's requests on Ray, with one engine for each device."""
