"""`outdated` and `update`: what is behind, moving it in the profile and its lock, and proving that on a real pi."""
