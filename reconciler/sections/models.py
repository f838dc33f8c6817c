"""The `models` section: the default model, the thinking level and `enabledModels`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from reconciler.documents.values import MISSING
from reconciler.engine.model.claims import Area, Claim, Mode
from reconciler.engine.model.ledger import Tenure
from reconciler.errors import ReconcileError
from reconciler.pi import files
from reconciler.pi.catalog import pattern_matches
from reconciler.profile.layers import Merged, Written, written_at
from reconciler.sections.context import Context
from reconciler.sections.json_values import Spot, as_set, check_provider_name, value_claims

SETTING_OF = {"default": files.DEFAULT_MODEL, "thinking": "defaultThinkingLevel", "enabled": "enabledModels"}
SPOTS = {key: Spot(("models", key), files.SETTINGS, (setting,)) for key, setting in SETTING_OF.items()}


def claims(context: Context) -> Iterator[Claim]:
    fields = context.profile.merged("models", lambda _path, written: as_set(written))
    for key, field in fields.items():
        yield from value_claims(context, SPOTS[key], field)
    enabled = fields.get("enabled")
    for pattern, at in enabled.fields.items() if isinstance(enabled, Merged) else ():
        check_provider_name(context, pattern.partition("/")[0], SPOTS["enabled"].below(pattern).address, written_at(at))
    default = fields.get("default")
    if isinstance(default, Written) and context.wants(SPOTS["default"].address, default):
        yield from _enable_default(context, default, enabled)


def areas(context: Context) -> list[Area]:
    return [Area(spot.address, spot.location) for spot in SPOTS.values()]


def _enable_default(context: Context, default: Written, enabled: Merged | Written | None) -> Iterator[Claim]:
    """pi passes over a default that a non-empty `enabledModels` leaves out."""
    spot, entries = SPOTS["enabled"], context.ledger.entries
    mode = context.ownership.mode_of(SPOTS["default"].address, default.layer.rank)
    applied = entries.get(SPOTS["default"].location)
    followed = (default.value, applied.value if applied else MISSING)
    if mode is Mode.DEFAULT and context.settings.get(SPOTS["default"].path) not in followed:
        return
    declared = enabled.fields if isinstance(enabled, Merged) else {}
    patterns = [
        name for name, at in declared.items() if isinstance(at, Written) and context.wants((*spot.address, name), at)
    ]
    live = context.settings.get(spot.path)
    for pattern in live if isinstance(live, list) else ():
        if isinstance(pattern, str):
            place = spot.below(pattern)
            is_ours = place.location in entries and entries[place.location].tenure is Tenure.CREATED
            if not is_ours and context.ownership.mode_of(place.address) not in (Mode.EXACT, Mode.ABSENT):
                patterns.append(pattern)
    if patterns and not any(
        pattern_matches(each, default.value, partial(_known_ids, context, default.value)) for each in patterns
    ):
        claim = spot.below(default.value).claim(default.value, default)
        yield claim._replace(mode=Mode.DEFAULT) if mode is Mode.DEFAULT else claim


def _known_ids(context: Context, default: str) -> set[str] | None:
    """All custom models, and the built-in ones of the default's provider; None where those cannot be read."""
    ids = context.catalog.models_of(default.partition("/")[0])
    if ids is None:
        return None
    listed = [each.value for section in context.profile.mentions("providers") for each in section.fields().values()]
    with suppress(ReconcileError):
        live = context.live.document(files.MODELS).get(("providers",))
        listed += live.values() if isinstance(live, dict) else ()
    lists = (each.get("models") for each in listed if isinstance(each, dict))
    return ids | {
        str(row.get("id") if isinstance(row, dict) else row) for rows in lists if isinstance(rows, list) for row in rows
    }
