"""What a run leaves on disk: its folder, checkpoints, policies and exports."""
