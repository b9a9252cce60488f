"""Many runs: training them in sweeps, analysing and reporting them, and reproducing papers."""
