"""Skills, templates, extensions, themes and sub-agents: the sections that are files in pi's folders."""
