"""From a profile to claims: one module a section."""
