"""What pictures of environments share: a canvas, colours and an OpenGL context."""
