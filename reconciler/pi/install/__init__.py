"""Installing and removing pi and its packages, with npm and git."""
