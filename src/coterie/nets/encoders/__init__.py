"""From observations to features: encoders of images and of whole observations, and memory."""
