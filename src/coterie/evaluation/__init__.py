"""Playing a policy without training: scores, videos and the language report."""
