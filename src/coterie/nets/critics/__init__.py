"""Critics, which predict returns in training. Each gives a value for each agent, or the team's."""
