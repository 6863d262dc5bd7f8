"""Rules that a hospital's order system can hold: written by a user, or found by a search."""
