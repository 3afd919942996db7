"""What the clouds' catalogues share: the card table, the stored format and the cache."""
