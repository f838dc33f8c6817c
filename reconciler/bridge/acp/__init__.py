"""pi as an Agent Client Protocol agent.

The SDK is slow to import. `serve`, `backend` and `modes` must not import it, so that they can start pi meanwhile.
"""
