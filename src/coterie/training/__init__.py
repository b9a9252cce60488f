"""From a request to a trained team: settings, the loop, evaluation and language."""
