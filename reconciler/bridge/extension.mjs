// Loaded into pi by the bridge, for what RPC lacks: tool approval, system-prompt additions and MCP servers.
import { readFileSync } from "node:fs";

const CHANNEL = "reconciler-approval";
const SHARED = Symbol.for("reconciler.bridge");

function source(path) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return undefined;
  }
}

// The configuration can hold secrets, so tools must not inherit it. It has to outlive a reload of this module.
function configuration() {
  if (!globalThis[SHARED]) {
    const config = JSON.parse(process.env.RECONCILE_BRIDGE_CONFIG);
    delete process.env.RECONCILE_BRIDGE_CONFIG;
    globalThis[SHARED] = { ...config, source: source(config.path) };
  }
  return globalThis[SHARED];
}

function gateTools(pi, config) {
  pi.on("tool_call", async ({ toolCallId, toolName, input }, ctx) => {
    const call = JSON.stringify({ id: toolCallId, name: toolName, input, cwd: ctx.cwd });
    const answer = await ctx.ui.input(CHANNEL, call, { signal: ctx.signal });
    const { allow, reason, path } = JSON.parse(answer ?? "{}");
    if (allow !== true) return { block: true, reason: reason ?? "The tool call was cancelled." };
    if (path !== undefined) input.path = path; // pi opens the file that was judged, however it would read the path
  });
  pi.on("session_start", (_event, ctx) => ctx.ui.setStatus(CHANNEL, "armed"));
  pi.on("session_shutdown", ({ reason }, ctx) => {
    // pi is about to load this file again, and would carry on ungated if that failed.
    if (reason !== "quit" && source(config.path) !== config.source) {
      process.stderr.write(`the tool approval extension ${config.path} was changed or removed\n`);
      process.exit(1);
    }
    ctx.ui.setStatus(CHANNEL, "disarmed");
  });
}

export default function (pi) {
  const config = configuration();
  if (config.approval) gateTools(pi, config);
  if (config.systemPrompt) {
    // `--append-system-prompt` would displace the user's APPEND_SYSTEM.md.
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: `${systemPrompt}\n\n${config.systemPrompt}` }));
  }
  for (const [name, server] of Object.entries(config.mcpServers)) {
    pi.registerMcpServer?.(name, { exposure: "direct", ...server });
  }
}
