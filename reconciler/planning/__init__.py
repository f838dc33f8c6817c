"""From the flags to a checked plan: select, load, compile and check. Only the download cache is written."""
