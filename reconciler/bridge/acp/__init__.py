"""pi as an Agent Client Protocol agent.

The SDK is slow to import. `backend` and `modes` must not import it, so that pi can start meanwhile.
"""
