"""The command line: thin modules, each imported only when one of its commands is called."""
