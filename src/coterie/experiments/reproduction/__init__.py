"""Running a paper's experiments, and judging its claims from them."""
