"""Advice for one patient or a ward, draw by draw: from Python, in the terminal and on a page."""
