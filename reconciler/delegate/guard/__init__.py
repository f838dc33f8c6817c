"""The guard: one policy for shell commands and pi's tools. It reads command lines, and so only stops accidents."""
