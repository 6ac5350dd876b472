"""Real clusters and a real mirrorplane, as tests drive them."""
