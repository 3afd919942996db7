"""The bundled catalogue, a file for each cloud."""
