"""Clips: palettes that follow a scene, and the frames that are written with them."""
