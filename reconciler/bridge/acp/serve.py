"""Starts and stops the agent. Importing the SDK and starting pi each take about a second, so they overlap."""

import asyncio
import gc
import importlib
import os
from dataclasses import replace

from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.options import Options
from reconciler.system import native


async def serve(options: Options, mode: str) -> None:
    # Editors start an agent in the project's folder, so the first session will most likely want this pi.
    spare = Backend(replace(options, cwd=os.getcwd()))
    await asyncio.sleep(0)  # lets it launch pi
    await asyncio.to_thread(_import_agent)
    from reconciler.bridge.acp.agent import PiAgent

    agent = PiAgent(options, mode, spare)
    serving = asyncio.create_task(agent.serve())
    native.on_stop_in_loop(asyncio.get_running_loop(), serving.cancel)
    try:
        await asyncio.wait([serving])
    finally:
        await agent.close()
    if not serving.cancelled():
        serving.result()


def _import_agent() -> None:
    import pydantic

    # The SDK declares hundreds of models, and a session uses few. Each is now built when it is first used.
    pydantic.BaseModel.model_config["defer_build"] = True
    gc.disable()  # The import creates many objects and no garbage, so collections would only slow it down.
    importlib.import_module("reconciler.bridge.acp.agent")
    gc.freeze()
    gc.enable()
