"""Recognising secrets, and keeping them out of every output."""
