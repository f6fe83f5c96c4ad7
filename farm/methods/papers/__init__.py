"""The two papers: their methods, their baselines, and the studies that reproduce them."""
