"""What agents say to each other: statistics of messages, and interventions on them."""
