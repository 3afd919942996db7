"""Catalogues and back ends, a package for each cloud."""
