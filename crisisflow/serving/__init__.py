"""Scoring in production: the HTTP server, the inbox and the situation report."""
