"""Many runs: sweeps that make them, and reports that compare them."""
