"""Translating a Claude Code setup, or one of its plugins, into things that a profile can declare. It is only read."""
