// Loaded into pi for a sandboxed job. It replaces the bash tool with one whose shell is our launcher.
import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";

export default function (pi) {
  const bash = createBashToolDefinition(process.cwd(), JSON.parse(process.env.RECONCILE_SANDBOX));
  // pi's file tools run outside the sandbox. If a command ran beside one, it could swap a path that the guard has
  // already judged for a link to somewhere else.
  pi.registerTool({ ...bash, executionMode: "sequential" });
  pi.registerCommand("reconciler-sandbox", { description: "Shows that commands are sandboxed", handler() {} });
}
