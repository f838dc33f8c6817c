"""The operating system and the basics that every other package uses: errors, paths, locks and processes."""
