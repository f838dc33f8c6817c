"""What differs between pi releases, as data."""

import re
from typing import Literal, get_args

PACKAGE = "@earendil-works/pi-coding-agent"
DEPRECATED_PACKAGE = "@mariozechner/pi-coding-agent"
# pi runs a bundle of these packages, and not their own files.
BUNDLED_PACKAGES = ("@earendil-works/pi-agent-core", "@earendil-works/pi-ai", "@earendil-works/pi-tui")
OLDEST = "0.85.1"
NEWEST_KNOWN = "1.11.0"
NODE_FLOOR = "22.19.0"

# The first release with each behaviour.
SINCE = {
    "negated-sets-in-ignore-files": "0.86.1",
    "input-limits": "0.87.0",
    "builtin-extensions": "0.99.0",
    "mcp": "0.99.0",
    "mcp-auth": "0.99.2",
    "mcp-description": "0.99.2",
    "mcp-namespaces": "0.99.2",
    "mcp-metadata-url": "1.0.0",
    "mcp-client-registration": "1.0.1",
    "mcp-overrides": "1.0.1",
    "sampling-by-level": "1.0.2",
    "azure-provider-id": "1.0.3",
    "no-mcp-flag": "1.0.4",
    "home-in-filters": "1.2.0",
    "strict-model-schema": "1.3.0",
    "mcp-bom": "1.4.0",
    "manifest-without-lists": "1.5.0",
    "mcp-auto-registration": "1.5.0",
    "notices-setting": "1.6.1",
    "no-install-telemetry": "1.7.0",
    "mcp-protocol": "1.8.0",
    "google-interactions": "1.9.1",
}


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
ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
THINKING_LEVELS: tuple[str, ...] = get_args(ThinkingLevel)
NOTICES = ("cacheMisses", "cacheWarming", "compactionCosts", "reasoningDrops")

_APIS = """openai-completions openai-responses anthropic-messages google-generative-ai google-vertex
azure-openai-responses openai-codex-responses mistral-conversations bedrock-converse-stream pi-messages"""

_PROVIDERS = """amazon-bedrock ant-ling anthropic baseten cerebras cloudflare-ai-gateway cloudflare-workers-ai deepseek
fireworks github-copilot google google-vertex groq huggingface kimi-coding minimax minimax-cn mistral moonshotai
moonshotai-cn nvidia openai openai-codex opencode opencode-go openrouter qwen-token-plan qwen-token-plan-cn
qwen-token-plan-individual radius together vercel-ai-gateway xai xiaomi xiaomi-token-plan-ams xiaomi-token-plan-cn
xiaomi-token-plan-sgp zai zai-coding-cn"""
_LATER_PROVIDERS = ("google-ai-ultra", "meta", "qwen-token-plan-individual-cn", "typesafe")

# pi rewrites keybindings.json at start-up to turn each of these old ids into its dotted one.
_EDITOR_KEYS = """cursorUp cursorDown cursorLeft cursorRight cursorWordLeft cursorWordRight cursorLineStart
cursorLineEnd jumpForward jumpBackward pageUp pageDown deleteCharBackward deleteCharForward deleteWordBackward
deleteWordForward deleteToLineStart deleteToLineEnd yank yankPop undo"""
_RENAMED_KEYS = """newLine=tui.input.newLine submit=tui.input.submit tab=tui.input.tab copy=tui.input.copy
selectUp=tui.select.up selectDown=tui.select.down selectPageUp=tui.select.pageUp selectPageDown=tui.select.pageDown
selectConfirm=tui.select.confirm selectCancel=tui.select.cancel interrupt=app.interrupt clear=app.clear exit=app.exit
suspend=app.suspend cycleThinkingLevel=app.thinking.cycle cycleModelForward=app.model.cycleForward
cycleModelBackward=app.model.cycleBackward selectModel=app.model.select expandTools=app.tools.expand
toggleThinking=app.thinking.toggle toggleSessionNamedFilter=app.session.toggleNamedFilter
externalEditor=app.editor.external followUp=app.message.followUp dequeue=app.message.dequeue
pasteImage=app.clipboard.pasteImage newSession=app.session.new tree=app.session.tree fork=app.session.fork
resume=app.session.resume treeFoldOrUp=app.tree.foldOrUp treeUnfoldOrDown=app.tree.unfoldOrDown
treeEditLabel=app.tree.editLabel treeToggleLabelTimestamp=app.tree.toggleLabelTimestamp
toggleSessionPath=app.session.togglePath toggleSessionSort=app.session.toggleSort renameSession=app.session.rename
deleteSession=app.session.delete deleteSessionNoninvasive=app.session.deleteNoninvasive"""
RENAMED_KEYBINDINGS = {name: f"tui.editor.{name}" for name in _EDITOR_KEYS.split()} | dict(
    re.findall(r"(\S+)=(\S+)", _RENAMED_KEYS)
)


def apis(version: str) -> list[str]:
    return [*_APIS.split(), "google-interactions"] if has(version, "google-interactions") else _APIS.split()


def built_in_providers(version: str) -> set[str]:
    """The providers to assume when no installed catalog can be read.

    Those that were added at some time after the oldest release are assumed for every later release.
    """
    azure = "azure" if has(version, "azure-provider-id") else "azure-openai-responses"
    providers = {*_PROVIDERS.split(), azure}
    if release(version) > release(OLDEST):
        providers.update(_LATER_PROVIDERS)
    return providers


def provider_renamed_to(name: str, version: str) -> str | None:
    """The id that this release uses for a provider that others call `name`."""
    old, new = "azure-openai-responses", "azure"
    return ({old: new} if has(version, "azure-provider-id") else {new: old}).get(name)
