// Loaded into the pi of each editor session. It reports what RPC does not, and gives read-only mode its tools.
const CHANNEL = "reconciler-editor"; // as in backend.py
const SEARCH_TOOLS = ["grep", "find", "ls"];

// The report travels as a dialog, because that is the only request that an extension can make of an RPC client.
function report(ctx) {
  const facts = {
    sessionId: ctx.sessionManager.getSessionId(),
    sessionFile: ctx.sessionManager.getSessionFile(),
    enabledModels: ctx.scopedModels.map(({ model }) => `${model.provider}/${model.id}`),
  };
  return ctx.ui.input(CHANNEL, JSON.stringify(facts));
}

export default function (pi) {
  // Not awaited: pi reads no answers until it has started.
  pi.on("session_start", (_event, ctx) => void report(ctx));
  pi.on("before_agent_start", async (_event, ctx) => {
    const mode = await report(ctx);
    // By default pi lists and searches with bash, which read-only mode refuses.
    if (mode === "read-only") pi.setActiveTools([...new Set([...pi.getActiveTools(), ...SEARCH_TOOLS])]);
  });
}
