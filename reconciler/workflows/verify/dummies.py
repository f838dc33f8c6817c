"""Stand-ins for the secrets and logins that a CI runner lacks. pi hides a provider that has no key."""

import json
import os

from reconciler.documents.values import MISSING, KeyPath
from reconciler.engine.model.claims import Claim
from reconciler.engine.store.writing import write_private
from reconciler.pi import files
from reconciler.pi.interpolation import intended_variables, resolved_values
from reconciler.pi.secret_files import key_in
from reconciler.profile.layers import Profile
from reconciler.secrets import redactor
from reconciler.sections.context import Context
from reconciler.system import folders
from reconciler.workflows.verify.moving import rewritten
from reconciler.workflows.verify.throwaway import Throwaway

DUMMY = "dummy-key"
_KEY = {"type": "api_key", "key": DUMMY}
_SUBSCRIPTION = {"type": "oauth", "access": DUMMY, "refresh": DUMMY, "expires": 2**52}
_TAKES_NO_KEY = ("openai-codex", "google-ai-ultra")


def fill_secrets(profile: Profile, home: Throwaway) -> tuple[Profile, dict[str, str], list[str]]:
    """Returns the profile with each `fromFile` at a dummy, the variables to add, and what the dummies stand in for."""
    key_file, variables, paths = f"{home.home}/.dummy-key", [], []
    write_private(key_file, DUMMY.encode())

    def stand_in(keys: KeyPath, text: str) -> str:
        if keys[-1] == "fromEnv" and keys[0] != "overlays":
            variables.append(text)
        elif keys[-1] == "fromFile" and keys[0] != "overlays":
            paths.append(text)
            return key_file
        return text

    profile = rewritten(profile, stand_in)
    for section in profile.mentions("providers") + profile.mentions("mcp"):
        variables += [name for _, text in resolved_values(section.value) for name in intended_variables(text)]
    missing = [name for name in dict.fromkeys(variables) if not os.environ.get(name, "").strip()]
    for name in variables:
        redactor.learn_secret(os.environ.get(name, "").strip())
    real_key_files = {folders.absolute(path, layer.folder) for path in paths for layer in profile.layers}
    redactor.learn_secret(*map(key_in, real_key_files))
    return profile, dict.fromkeys(missing, DUMMY), missing + list(dict.fromkeys(paths))


def log_in(context: Context, claims: list[Claim]) -> list[str]:
    """Do as `/login` would for each provider that the profile uses but does not define. Returns what was done."""
    defined = files.read_document(context.live.target.agent_dir, files.MODELS).get(("providers",))
    defined = {} if defined is MISSING else defined
    built_in, named = context.release.providers, set(defined)
    for claim in claims:
        if claim.address[:2] in (("models", "default"), ("models", "enabled")) and isinstance(claim.value, str):
            provider, slash, _ = claim.value.partition("/")
            named |= {provider} if slash and not set(provider) & set("*?[") else built_in
    lacking = [name for name in named if name not in defined or (name in built_in and "apiKey" not in defined[name])]
    logins = {name: _SUBSCRIPTION if name in _TAKES_NO_KEY else _KEY for name in lacking}
    write_private(os.path.join(context.live.target.agent_dir, files.AUTH), json.dumps(logins).encode())
    return ["logins to built-in providers"] if built_in <= named else [f"login to {name}" for name in sorted(lacking)]
