"""What the local page and its server tell each other. Only the browser holds the patients."""
