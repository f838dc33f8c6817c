"""Starts and stops the agent. Importing the SDK and starting pi each take about a second, so they overlap."""

import asyncio
import gc
import importlib
import os
import signal
from dataclasses import replace

from reconciler.bridge.acp.backend import Backend
from reconciler.bridge.options import Options


async def serve(options: Options, mode: str) -> None:
    # Editors start an agent in the project's folder, so the first session will most likely want this pi.
    spare = Backend(replace(options, cwd=os.getcwd()))
    await asyncio.sleep(0)  # lets it launch pi
    gc.disable()  # the import creates many objects and no garbage, so collections would only slow it down
    await asyncio.to_thread(importlib.import_module, "reconciler.bridge.acp.agent")
    gc.freeze()
    gc.enable()
    from reconciler.bridge.acp.agent import PiAgent

    agent = PiAgent(options, mode, spare)
    serving = asyncio.create_task(agent.serve())
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        await asyncio.wait([serving])
    finally:
        await agent.close()
    if not serving.cancelled():
        serving.result()
