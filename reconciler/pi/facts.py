"""What differs between pi releases, and cannot be read from their files. `release.py` has what can."""

import re

PACKAGE = "@earendil-works/pi-coding-agent"
DEPRECATED_PACKAGE = "@mariozechner/pi-coding-agent"
# pi runs a bundle of these packages, and not their own files.
BUNDLED_PACKAGES = ("@earendil-works/pi-agent-core", "@earendil-works/pi-ai", "@earendil-works/pi-tui")
OLDEST = "0.85.1"
NEWEST_KNOWN = "1.11.0"
NODE_FLOOR = "22.19.0"
USUAL_CONTEXT = 128_000  # pi takes this for a model that has no contextWindow.
# pi leaves 4,096 tokens of a context unused, and its own prompt and tools take much of the next 4,096.
LEAST_USABLE_CONTEXT = 8192

# The first release with each behaviour.
SINCE = {
    "negated-sets-in-ignore-files": "0.86.1",
    "builtin-extensions": "0.99.0",
    "mcp": "0.99.0",
    "mcp-auth": "0.99.2",
    "mcp-description": "0.99.2",
    "mcp-namespaces": "0.99.2",
    "mcp-metadata-url": "1.0.0",
    "mcp-client-registration": "1.0.1",
    "mcp-overrides": "1.0.1",
    "azure-provider-id": "1.0.3",
    "no-mcp-flag": "1.0.4",
    "home-in-filters": "1.2.0",
    "newest-subagents": "1.2.0",  # The newest pi-subagents stops an older pi from starting.
    "mcp-bom": "1.4.0",
    "manifest-without-lists": "1.5.0",
    "mcp-auto-registration": "1.5.0",
    "mcp-protocol": "1.8.0",
    "unicode-spaces-in-paths": "1.11.0",
}
SUBAGENTS_FOR_OLDER_PI = "0.67.0"


def release(version: str) -> tuple[int, ...]:
    """`1.10.0-beta.1` as (1, 10, 0)."""
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


def is_supported(version: str) -> bool:
    return release(version) >= release(OLDEST)


def has(version: str, behaviour: str) -> bool:
    return release(version) >= release(SINCE[behaviour])


# pi writes these keys of settings.json for itself, so no profile may declare them.
BOOKKEEPING = frozenset(
    {"lastChangelogVersion", "trackingId", "extensionChangelogVersions", "radiusIntroShown", "deviceId"}
)
THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


def provider_renamed_to(name: str, version: str) -> str | None:
    """The id that this release uses for a provider that others call `name`."""
    old, new = "azure-openai-responses", "azure"
    return ({old: new} if has(version, "azure-provider-id") else {new: old}).get(name)
