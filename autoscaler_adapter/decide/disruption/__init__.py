"""The one way in which nodes leave: a Disruption, its reasons, and the guard on all other nodes."""
