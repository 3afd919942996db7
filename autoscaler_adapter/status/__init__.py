"""The read-only status of a running adapter: its document, its server and its page."""
