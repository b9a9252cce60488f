"""What agents say to each other: the sources of messages, interventions, and statistics."""
