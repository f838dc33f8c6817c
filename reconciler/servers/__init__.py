"""Model servers as a source: asking one for its models, and the cache of its last answer."""
