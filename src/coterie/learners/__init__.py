"""The three learners. Every named algorithm is one of them with particular settings."""
