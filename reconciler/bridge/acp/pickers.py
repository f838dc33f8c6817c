"""The editor's pickers for mode, model and thinking level, which the protocol calls config options."""

import asyncio
from typing import Any

from acp import schema

from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.acp.modes import MODES
from reconciler.bridge.messages import State

_Choices = dict[str, tuple[str, str | None]]  # the label and description of each value


def mode_state(mode: str) -> schema.SessionModeState:
    """For editors that know only the protocol's older way to offer modes."""
    modes = [schema.SessionMode(id=key, name=name, description=text) for key, (name, text) in MODES.items()]
    return schema.SessionModeState(current_mode_id=mode, available_modes=modes)


async def config_options(backend: Backend, state: State, mode: str) -> list[Any]:
    models, levels = await asyncio.gather(backend.session.models(), backend.session.thinking_levels())
    options = [_picker("mode", "Mode", "mode", mode, dict(MODES))]
    if state.model:
        by_name = {str(model): model for model in models}
        enabled = [by_name[name] for name in backend.enabled_models if name in by_name]
        offered = [*(enabled or models), state.model]
        choices: _Choices = {str(model): (f"{model.name} ({model.provider})", None) for model in offered}
        options.append(_picker("model", "Model", "model", str(state.model), choices))
    choices = {level: (level.capitalize(), None) for level in levels}
    return [*options, _picker("thinking", "Thinking", "thought_level", state.thinking, choices)]


def _picker(key: str, name: str, category: str, current: str, choices: _Choices) -> Any:
    options = [
        schema.SessionConfigSelectOption(value=value, name=label, description=text)
        for value, (label, text) in choices.items()
    ]
    return schema.SessionConfigOptionSelect(
        id=key, name=name, category=category, current_value=current, options=options
    )
