"""What pi reads from a project's `.pi`, and what it takes from the agent directory alone."""

FOLDER = ".pi"
# pi reads these from the agent directory's settings before it merges a project's over them, or in place of that.
AGENT_ONLY_SETTINGS = ("cacheWarming", "defaultProjectTrust", "httpProxy", "selfUpdateCommand")
# pi finds these beside `.pi`, not in it.
SHARED_FOLDER = ".agents"
TRUST_FLAG = "--approve"  # This trusts the project for one run, and saves nothing.
