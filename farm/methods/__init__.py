"""Ways to choose a palette, each written once against a pool."""
