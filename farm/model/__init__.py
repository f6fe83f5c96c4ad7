"""Modelled farms. Nothing here knows of colour."""
