"""A run's settings: their schema, presets and recipes, and how a request is resolved."""
