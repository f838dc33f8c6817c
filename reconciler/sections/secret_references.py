"""Secret references, and warnings about keys that are written some other way."""

import os
import re
from collections.abc import Iterator

from reconciler.disk import Disk, trail
from reconciler.documents.values import MISSING
from reconciler.engine.model.claims import Blocker, Claim, Conditions, Traits
from reconciler.engine.model.location import FILE_KINDS, Kind, Location
from reconciler.pi.interpolation import command_to_read, intended_variables, variables_in, why_unresolved
from reconciler.pi.secret_files import key_folder
from reconciler.profile.layers import REFERENCE_KEYS, YamlValue
from reconciler.secrets import detect
from reconciler.sections.context import Context
from reconciler.sections.json_values import JsonPlace, plain_leaf
from reconciler.system import folders
from reconciler.system.errors import Address, Notice, lies_in
from reconciler.system.wording import did_you_mean

MISSING_SECRET = "missing-secret"
OPTIONAL_SECRET = "optional-secret"
KEY_FILE = "keyFile"  # The last name in the address of the file that holds a `fromEnv` secret.
_FLAGS = ("optional", "later")
_SECRET = Traits(secret=True)


def command_leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    """The claims for a value in which pi runs `!command`. A reference becomes `!cat` of a file."""
    if not written.is_reference:
        _check_literal(context, place, written)
        yield from plain_leaf(context, place, written)
    elif _is_sound(context, place, written):
        if "fromEnv" in written.value:
            yield from _key_file_claims(context, place, written)
            return
        path = written.resolve(written.value["fromFile"])
        claim = place.claim(command_to_read(context.live.lasting_path(path)), written)
        is_needed_now = context.live.is_real and not written.value.get("later")
        is_lacking = is_needed_now and _is_missing_or_empty(context.live.disk, path)
        if is_lacking and not _skip_if_optional(context, place, written):
            if context.live.document(place.file).get(place.path) not in (MISSING, claim.value):
                claim = claim._replace(conditions=Conditions(blocker=_missing(place, written)))  # The old key stays.
            elif context.wants(place.address, written):
                context.warnings.append(_missing(place, written).notice)
        yield claim


def value_leaf(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    """The claims for a value in another program's file, where the secret itself must be written."""
    if not written.is_reference:
        check_for_token(context, place, written)
        yield from plain_leaf(context, place, written)
    elif written.value.get("later") is True:
        message = "this file takes the secret itself, so it cannot wait for a later one"
        context.error("invalid-profile", message, place.address, written, "`later` is for providers and MCP servers")
    elif _is_sound(context, place, written):
        entry = context.ledger.entries.get(place.location)
        applied = str(entry.value) if entry and entry.traits.secret else None
        if "fromEnv" in written.value:
            variable = _variable(context, written) or None
            newest = variable if context.refreshes_secrets else None
            secret = newest or applied or variable or _own_key(context, place)
            if not applied:
                trail.note_untraceable()
        else:
            data = context.live.disk.read(written.resolve(written.value["fromFile"]))
            secret = (data or b"").decode("utf-8-sig", "replace").strip() or applied or ""
        if not secret and _skip_if_optional(context, place, written):
            return
        blocker = None if secret else _missing(place, written)
        when = Conditions(takes_over=bool(secret) and secret == _own_key(context, place), blocker=blocker)
        yield place.claim(secret or f"<{MISSING_SECRET}>", written, _SECRET, when)


def key_file_for(state_dir: str, variable: str, address: Address) -> str:
    """The file that holds the `fromEnv` secret at this address."""
    return os.path.join(key_folder(state_dir), f"{variable}-{folders.short_name('/'.join(address))[:8]}")


def _key_file_claims(context: Context, place: JsonPlace, written: YamlValue) -> Iterator[Claim]:
    path = key_file_for(context.live.state_dir, written.value["fromEnv"], place.address)
    location = Location(Kind.FILE, context.live.file_key(path))
    own_key, stored = _own_key(context, place), context.live.file_value(location)
    variable = _variable(context, written) or (own_key if stored is MISSING else "")
    blocker = None if variable or stored is not MISSING else _missing(place, written)
    if blocker and _skip_if_optional(context, place, written):
        trail.note_untraceable()  # Setting the variable would change the plan.
        return
    if stored is MISSING or (variable and context.refreshes_secrets):
        stored = context.live.library.keep_file(os.fsencode(variable))
    claim = place.claim(command_to_read(context.live.path(location.file)), written)
    # A key that works is not traded for a file that is missing.
    replaces_key = context.live.document(place.file).get(place.path) is not MISSING
    is_only_moved = bool(own_key) and own_key == variable
    yield claim._replace(conditions=Conditions(takes_over=is_only_moved, blocker=blocker)) if replaces_key else claim
    key_file = place.below(KEY_FILE).claim(stored, written, _SECRET, Conditions(takes_over=True, blocker=blocker))
    yield key_file._replace(location=location)


def _own_key(context: Context, place: JsonPlace) -> str:
    """The key that the user wrote in this very place, as on the machine that `init` captured."""
    if any(Location(kind, place.file) in context.ledger.entries for kind in FILE_KINDS):
        return ""  # The whole file is ours so far, and may be no JSON at all.
    found, entry = context.live.document(place.file).get(place.path), context.ledger.entries.get(place.location)
    if not isinstance(found, str) or (entry and not entry.is_remnant):
        return ""
    is_literal = not (found.startswith("!") or "$" in found or detect.is_variable_name(found) or detect.is_dummy(found))
    return found if is_literal else ""


def _skip_if_optional(context: Context, place: JsonPlace, written: YamlValue) -> bool:
    """If this missing secret is optional, skip the server, provider, model or value that needs it, and return True.

    An empty machine stands for every machine, so nothing is skipped there.
    """
    if not (written.value.get("optional") and context.live.is_real and context.wants(place.address, written)):
        return False
    unit = place.address[: place.units[-1]] if place.units else place.address
    context.skipped.append(_missing(place, written).notice._replace(code=OPTIONAL_SECRET, address=unit))
    return True


def without_those_lacking_secrets(context: Context, claims: list[Claim]) -> list[Claim]:
    for unit in (notice.address for notice in context.skipped if notice.code == OPTIONAL_SECRET):
        claims = [claim for claim in claims if not lies_in(claim.address, unit)]
        context.warnings[:] = [notice for notice in context.warnings if not lies_in(notice.address, unit)]
    return claims


def _variable(context: Context, written: YamlValue) -> str:
    return context.live.environment.get(written.value["fromEnv"], "").strip()


def _is_missing_or_empty(disk: Disk, path: str) -> bool:
    info = disk.info(path) if disk.is_file(path) else None
    return not (info and info.st_size)


def _missing(place: JsonPlace, written: YamlValue) -> Blocker:
    reference = written.value
    if "fromEnv" in reference:
        message, hint = f"{reference['fromEnv']} is not set", f"export {reference['fromEnv']} and apply again"
    else:
        message, hint = f"{reference['fromFile']} is missing or empty", "put the secret in that file"
    return Blocker(Notice(MISSING_SECRET, message, place.address, written.origin, reference.get("hint", hint)))


def _is_sound(context: Context, place: JsonPlace, written: YamlValue) -> bool:
    known, reference = (*REFERENCE_KEYS, "hint", *_FLAGS), written.value
    problem, hint = "", ""
    if context.project:
        problem = "a project's files are committed, so they cannot take a secret from this machine"
        name = reference.get("fromEnv", "NAME")
        hint = f'write "${name}", which pi reads from each person\'s environment'
    elif unknown := [key for key in reference if key not in known]:
        problem, hint = f"unknown key `{unknown[0]}` in a secret reference", did_you_mean(unknown[0], known)
    elif all(key in reference for key in REFERENCE_KEYS):
        problem = "a secret comes from fromEnv or from fromFile, not from both"
    elif wrong := [flag for flag in _FLAGS if not isinstance(reference.get(flag, False), bool)]:
        problem = f"`{wrong[0]}` is true or false"
    elif reference.get("later") and "fromEnv" in reference:
        problem, hint = "`later` goes with fromFile", f'write "${reference["fromEnv"]}", which pi reads when it runs'
    elif not all(isinstance(value, str) and value for key, value in reference.items() if key not in _FLAGS):
        problem = "the values of a secret reference are text"
    elif not re.fullmatch(r"[A-Za-z_]\w*", reference.get("fromEnv", "_"), re.ASCII):
        problem = "fromEnv takes a variable's name, without `$`"
    elif reference.get("fromFile", "").startswith("$"):
        problem, hint = "a path expands only a leading `~/`", "write ~/ in place of $HOME/"
    if problem:
        context.error("invalid-profile", problem, place.address, written, hint)
    return not problem


def _check_literal(context: Context, place: JsonPlace, written: YamlValue) -> None:
    value = written.value
    if isinstance(value, str) and (unresolved := why_unresolved(value)):
        context.warn("bare-variable", unresolved[0], place.address, written, unresolved[1])
    if not isinstance(value, str) or detect.is_dummy(value):
        return
    if detect.is_variable_name(value):
        message = f"pi sends the text {value} itself, and does not read a variable of that name"
        context.warn("bare-variable", message, place.address, written, f'write "${value}", or {{fromEnv: {value}}}')
    elif place.path[-1] == "apiKey" and variables_in(value) != intended_variables(value):
        message = "pi reads what follows the `$` as a variable, and hides the provider while that is not set"
        context.warn("dollar-in-key", message, place.address, written, "write a literal `$` as `$$`")
    elif detect.is_real_key(place.path[-1], value):
        hint = 'keep it out of git: write {fromEnv: NAME}, {fromFile: PATH} or "$NAME"'
        context.warn("literal-key", "this looks like a real key", place.address, written, hint)


def check_for_token(context: Context, place: JsonPlace, written: YamlValue) -> None:
    """Warn of a key in a place that holds other things too. Only the shape of an issued key counts there."""
    if detect.has_issued_token(str(written.value)):
        hint = "keep it out of git: declare it with {fromEnv: NAME}, or in pi.local.yaml"
        context.warn("literal-key", "this looks like a real key", place.address, written, hint)
