"""Our own state on disk: the ledger, the journal, the history and the content that runs replaced."""
