"""Planning: claims, a snapshot and the ledger go in, and a plan comes out. Nothing here reads or writes the disk."""
