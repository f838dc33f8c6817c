"""The engine's values: claims, the ledger, changes and steps. Nothing here reads or writes the disk."""
