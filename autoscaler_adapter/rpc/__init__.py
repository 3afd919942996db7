"""The externalgrpc server."""
