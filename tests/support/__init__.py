"""Peers and inputs that tests share."""
