"""From run folders to numbers: finding and reading runs, pooling their seeds, and statistics."""
