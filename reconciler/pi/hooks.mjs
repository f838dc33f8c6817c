// Runs the hooks in hooks.json, which are written for Claude Code. pi-reconciler installs both files.
import { spawn, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import * as host from "@earendil-works/pi-coding-agent";

const THIS_FILE = fileURLToPath(import.meta.url);
const FOLDER = dirname(THIS_FILE);
const IS_WINDOWS = process.platform === "win32";
// These limits are Claude Code's.
const DEFAULT_SECONDS = { UserPromptSubmit: 30, SessionEnd: 1.5, other: 600 };
const MOST_CONTINUATIONS = 8;
const LONGEST_CONTEXT = 10_000;
const LONGEST_OUTPUT = 16 << 20;
const LOCAL_PATH = /(?<=^|[\s;&|(=])(?:"(\.\/[^"]+)"|'(\.\/[^']+)'|(\.\/[^\s;&|()<>"']+))/g; // as in hooks.py

// For each of pi's tools: Claude Code's name, and its names for the fields that differ.
const TOOLS = {
  bash: ["Bash", {}],
  powershell: ["PowerShell", {}],
  read: ["Read", { path: "file_path" }],
  write: ["Write", { path: "file_path" }],
  edit: ["Edit", { path: "file_path", oldText: "old_string", newText: "new_string" }],
  grep: ["Grep", { ignoreCase: "-i", limit: "head_limit" }],
  find: ["Glob", {}],
  ls: ["LS", {}],
  subagent: ["Agent", { agent: "subagent_type", task: "prompt" }],
};

function renamed(fields, names) {
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [names[key] ?? key, value]));
}

function absolute(path, cwd) {
  if (path.startsWith("file://")) return fileURLToPath(path);
  // Up to 1.10, pi drops a leading `@`.
  const plain = path.startsWith("@") && !existsSync(resolve(cwd, path)) ? path.slice(1) : path;
  return resolve(cwd, plain.replace(/^~(?=$|[\\/])/, homedir));
}

// One input for each call that Claude Code would have made: its Edit makes one replacement, and pi's makes several.
function claudeInputs({ toolName, input }, cwd) {
  if (!TOOLS[toolName]) return [input];
  const { edits, ...fields } = input;
  if (typeof fields.path === "string") fields.path = absolute(fields.path, cwd);
  if (typeof fields.timeout === "number") fields.timeout *= 1000;
  return (edits?.length ? edits : [{}]).map((edit) => renamed({ ...fields, ...edit }, TOOLS[toolName][1]));
}

function piInput(toolName, inputs) {
  if (!TOOLS[toolName]) return inputs[0];
  const names = Object.fromEntries(Object.entries(TOOLS[toolName][1]).map(([ours, theirs]) => [theirs, ours]));
  const all = inputs.map((input) => renamed(input, names));
  if (toolName === "edit") {
    return { path: all[0].path, edits: all.map(({ oldText, newText }) => ({ oldText, newText })) };
  }
  return typeof all[0].timeout === "number" ? { ...all[0], timeout: all[0].timeout / 1000 } : all[0];
}

function claudeName(pi, toolName) {
  if (!toolName.startsWith("mcp__")) return TOOLS[toolName]?.[0] ?? toolName;
  // pi spells the `-` in a server's name as `_`.
  const space = pi.getAllTools().find((tool) => tool.name === toolName)?.namespace;
  return space?.aliases?.length ? toolName.replace(space.name, `mcp__${space.aliases[0]}`) : toolName;
}

function matcherOf(text = "") {
  if (text === "" || text === "*") return /(?:)/;
  const isList = /^[\w\s,|-]+$/.test(text);
  const pattern = isList ? `^(?:${text.trim().split(/\s*[|,]\s*/).join("|")})$` : text;
  // pi does not tell where an MCP tool's own name has a `-`.
  return new RegExp(pattern.replace(/\\?-|\\.|\[[^\]]*\]/g, (part) => (part.endsWith("-") ? "[-_]" : part)));
}

function globbed(pattern, wildcards) {
  return new RegExp(`^${pattern.replace(/\*\*\/|\*\*|[^\w/ ]/g, (part) => wildcards[part] ?? `\\${part}`)}$`, "s");
}

// `if` is one of Claude Code's permission rules, such as `Bash(git push *)` or `Edit(*.ts)`.
function meetsRule(rule, { tool_name, tool_input, cwd }) {
  const [, tool, pattern] = /^([^(]*)(?:\((.*)\))?$/s.exec(rule) ?? [];
  if (!tool_name || !matcherOf(tool).test(tool_name)) return false;
  if (pattern && typeof tool_input.command === "string") {
    const wanted = globbed(pattern.replace(/[: ]\*$/, "**/"), { "*": ".*", "**": ".*", "**/": "(?:\\s.*)?" });
    const parts = tool_input.command.split(/[;&|\n()`{}]|\b(?:then|do|else)\s/);
    return parts.some((part) => wanted.test(part.trim().replace(/^(?:\w+=\S*\s+)+/, "")));
  }
  if (!pattern || !tool_input.file_path) return true;
  const anchored = pattern.includes("/") ? pattern.replace(/^\/(?!\/)/, "") : `**/${pattern}`;
  const fromHere = (path) => relative(cwd, absolute(path, cwd)).replaceAll(sep, "/");
  const wildcards = { "*": "[^/]*", "**": ".*", "**/": "(?:.*/)?", "?": "[^/]" };
  return globbed(fromHere(anchored), wildcards).test(fromHere(tool_input.file_path));
}

function start(hook, ctx) {
  const inShell = (path) => join(FOLDER, path).replaceAll(sep, "/");
  const copies = new Map(hook.copies); // Where each path of the profile lies here.
  const command = hook.command.replace(LOCAL_PATH, (word, ...spellings) => {
    const copy = copies.get(spellings.slice(0, 3).find(Boolean));
    return copy ? `'${inShell(copy).replaceAll("'", "'\\''")}'` : word;
  });
  const env = { ...process.env, CLAUDE_PROJECT_DIR: ctx.cwd.replaceAll(sep, "/") };
  if (hook.pluginRoot) {
    env.CLAUDE_PLUGIN_ROOT = inShell(copies.get(hook.pluginRoot));
    env.CLAUDE_PLUGIN_DATA = join(host.getAgentDir(), "cache", "hooks", basename(hook.pluginRoot));
    mkdirSync(env.CLAUDE_PLUGIN_DATA, { recursive: true });
  }
  const settings = host.SettingsManager.create(ctx.cwd, host.getAgentDir(), { projectTrusted: ctx.isProjectTrusted() });
  const { shell, args, commandTransport } = host.getShellConfig(settings.getShellPath());
  if (commandTransport === "env") env[host.SHELL_COMMAND_ENV_VAR] = command;
  const options = { cwd: ctx.cwd, env, detached: !IS_WINDOWS, windowsHide: true };
  return spawn(shell, commandTransport === "env" ? args : ["-c", command], options);
}

function killTree(child) {
  try {
    if (IS_WINDOWS) spawnSync("taskkill", ["/F", "/T", "/PID", String(child.pid)], { windowsHide: true });
    else process.kill(-child.pid, "SIGKILL");
  } catch {
    // It has just ended.
  }
}

// Gives the exit code and the output. It rejects if the hook gave no answer.
function execute(hook, input, ctx) {
  const seconds = hook.timeout ?? DEFAULT_SECONDS[hook.event] ?? DEFAULT_SECONDS.other;
  const timeout = AbortSignal.timeout(Math.min(Math.ceil(seconds * 1000), 2 ** 31 - 1));
  const signal = AbortSignal.any(ctx.signal && !hook.async ? [timeout, ctx.signal] : [timeout]);
  return new Promise((done, fail) => {
    const [child, output] = [start(hook, ctx), { stdout: "", stderr: "" }];
    const stop = () => {
      killTree(child);
      fail(new Error(timeout.aborted ? `it timed out after ${seconds} s` : "it was cancelled"));
    };
    signal.addEventListener("abort", stop);
    for (const name of ["stdout", "stderr"]) {
      child[name].setEncoding("utf8").on("data", (text) => {
        if (output[name].length < LONGEST_OUTPUT) output[name] += text;
      });
    }
    child.stdin.on("error", () => {}).end(`${JSON.stringify(input)}\n`); // A hook need not read its input.
    child.on("error", fail).on("exit", () => {
      signal.removeEventListener("abort", stop);
      // What it left running in the background may hold the pipes open.
      setTimeout(() => setImmediate(() => child.stdio.forEach((pipe) => pipe.destroy())), 500).unref();
    });
    child.on("close", (code, killedBy) => {
      const [stdout, stderr] = [output.stdout.trim(), output.stderr.trim()];
      if (killedBy) fail(new Error(`it was ended by ${killedBy}`));
      else if (code === 126 || code === 127) fail(new Error(`it could not start: ${stderr}`));
      else done({ code, stdout, stderr });
    });
  });
}

function tell(ctx, text) {
  if (ctx.hasUI) ctx.ui.notify(text, "warning");
  else process.stderr.write(`${text}\n`);
}

function parsed(text) {
  try {
    return text.startsWith("{") ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

// What one hook wants: any of `block` and `ask` with their reasons, `context`, `updatedInput`, and `halts`.
async function verdictOf(hook, input, ctx) {
  let finished;
  try {
    finished = await execute(hook, input, ctx);
  } catch (error) {
    const message = `The hook ${hook.name} failed: ${error.message}`;
    if (hook.event === "PreToolUse") return { block: message };
    tell(ctx, message);
    return {};
  }
  const { code, stdout, stderr } = finished;
  const json = parsed(stdout);
  const specific = json?.hookSpecificOutput ?? {};
  const { permissionDecision, permissionDecisionReason, additionalContext, updatedInput } = specific;
  const reason = permissionDecisionReason || json?.reason;
  const verdict = { context: additionalContext, updatedInput, halts: json?.continue === false };
  if (code === 2 || json?.decision === "block" || ["deny", "defer"].includes(permissionDecision)) {
    verdict.block = String(reason || stderr || `Blocked by the hook ${hook.name}`);
  }
  if (permissionDecision === "ask") verdict.ask = String(reason || `The hook ${hook.name} wants your approval`);
  if (!json && code === 0 && ["SessionStart", "UserPromptSubmit"].includes(hook.event)) verdict.context = stdout;
  if (!json && code !== 0 && code !== 2) tell(ctx, `The hook ${hook.name} failed with exit code ${code}: ${stderr}`);
  if (json?.systemMessage) tell(ctx, String(json.systemMessage));
  if (verdict.halts) tell(ctx, String(json.stopReason ?? `Stopped by the hook ${hook.name}`));
  return verdict;
}

// Runs the hooks of an event side by side. `subject` is what their matchers test, if the event has any.
async function fire(hooks, ctx, event, subject, fields) {
  const input = {
    session_id: ctx.sessionManager.getSessionId(),
    transcript_path: ctx.sessionManager.getSessionFile() ?? "",
    cwd: ctx.cwd,
    permission_mode: "default",
    hook_event_name: event,
    ...fields,
  };
  const due = hooks
    .filter((hook) => hook.event === event && (!subject || hook.pattern.test(subject)))
    .filter((hook) => !hook.if || meetsRule(hook.if, input));
  for (const hook of due.filter((each) => each.async)) execute(hook, input, ctx).catch(() => {});
  const verdicts = await Promise.all(due.filter((each) => !each.async).map((hook) => verdictOf(hook, input, ctx)));
  const all = (key) => verdicts.map((verdict) => verdict[key]).filter(Boolean);
  return {
    block: all("block").join("\n"),
    ask: all("ask").join("\n"),
    context: all("context").map((text) => String(text).slice(0, LONGEST_CONTEXT)).join("\n"),
    updatedInput: all("updatedInput").at(-1),
    halts: all("halts").length > 0,
  };
}

function textOf(content) {
  return content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

function claudeResponse({ toolName, content }, input) {
  if (["bash", "powershell"].includes(toolName)) return { stdout: textOf(content), stderr: "", interrupted: false };
  if (toolName === "read") return { type: "text", file: { filePath: input.file_path, content: textOf(content) } };
  return ["write", "edit"].includes(toolName) ? { filePath: input.file_path, success: true } : content;
}

function watchTools(pi, hooks) {
  const contexts = new Map(); // What PreToolUse hooks add to each call's result.
  const fireFor = (event, call, ctx, fields) => {
    const tool_name = claudeName(pi, call.toolName);
    return fire(hooks, ctx, event, tool_name, { tool_name, tool_use_id: call.toolCallId, ...fields });
  };
  pi.on("tool_call", async (call, ctx) => {
    const verdicts = [];
    const inputs = claudeInputs(call, ctx.cwd);
    for (const tool_input of inputs) {
      const verdict = await fireFor("PreToolUse", call, ctx, { tool_input });
      if (verdict.halts) ctx.abort();
      if (verdict.block || verdict.halts) return { block: true, reason: `${verdict.block}\n${verdict.context}`.trim() };
      verdicts.push(verdict);
    }
    if (verdicts.some((verdict) => verdict.updatedInput)) {
      const updated = piInput(call.toolName, verdicts.map((verdict, index) => verdict.updatedInput ?? inputs[index]));
      for (const key of Object.keys(call.input)) delete call.input[key];
      Object.assign(call.input, updated);
    }
    const question = verdicts.find((verdict) => verdict.ask)?.ask;
    const shown = `${call.toolName} ${JSON.stringify(call.input)}`;
    if (question && !(ctx.hasUI && (await ctx.ui.confirm(question, shown, { signal: ctx.signal })))) {
      return { block: true, reason: `Not approved: ${question}` };
    }
    contexts.set(call.toolCallId, verdicts.map((verdict) => verdict.context));
  });
  pi.on("tool_result", async (call, ctx) => {
    const notes = contexts.get(call.toolCallId) ?? [];
    contexts.delete(call.toolCallId);
    for (const tool_input of call.isError ? [] : claudeInputs(call, ctx.cwd)) {
      const tool_response = claudeResponse(call, tool_input);
      const verdict = await fireFor("PostToolUse", call, ctx, { tool_input, tool_response });
      if (verdict.halts) ctx.abort();
      notes.push(verdict.block, verdict.context);
    }
    const text = [...new Set(notes)].filter(Boolean).join("\n");
    if (!text) return undefined;
    const content = [...call.content, { type: "text", text: `Hook feedback:\n${text}` }];
    return { content, structuredContent: call.structuredContent };
  });
}

// pi-subagents loads only the extensions on this list into every sub-agent. Without it a guard would miss their calls.
function followIntoSubagents(ctx) {
  const key = Symbol.for("pi-subagents.required-child-extensions.v1");
  const { bySession } = (globalThis[key] ??= { version: 1, bySession: new Map() });
  const session = ctx.sessionManager.getSessionId();
  const others = (bySession.get(session) ?? []).filter((extension) => extension.path !== THIS_FILE);
  const id = `reconcile-hooks-${basename(resolve(FOLDER, "../..")).replace(/\W/g, "-")}`; // A project has its own.
  bySession.set(session, [...others, { id, path: THIS_FILE }]);
}

function watchSession(pi, hooks) {
  const running = (globalThis[Symbol.for("reconciler.hooks")] ??= new Set());
  let isMain = false; // A sub-agent runs only the hooks on tools, and a trial start by `reconcile` runs none.
  let continuations = 0;
  const on = (name, handler) => pi.on(name, (event, ctx) => (isMain ? handler(event, ctx) : undefined));
  const send = (content, options) => {
    if (content) pi.sendMessage({ customType: "hook", content, display: false }, options);
  };
  const fireStart = async (ctx, source, options) => {
    const verdict = await fire(hooks, ctx, "SessionStart", source, { source, model: ctx.model?.id });
    if (verdict.block) tell(ctx, verdict.block);
    send(verdict.context, options);
  };

  pi.on("session_start", async ({ reason }, ctx) => {
    const isSubagent = process.env.PI_SUBAGENT_CHILD === "1" || (running.has(THIS_FILE) && !ctx.hasUI);
    isMain = !isSubagent && !process.env.RECONCILE_PROBE;
    if (!isMain) return;
    running.add(THIS_FILE);
    const isResumed = reason === "startup" && ctx.sessionManager.getEntries().some((entry) => entry.type === "message");
    const source = isResumed ? "resume" : reason.replace("new", "clear");
    if (reason !== "reload") await fireStart(ctx, source, { deliverAs: "nextTurn" });
  });
  on("agent_start", (_event, ctx) => followIntoSubagents(ctx)); // Other extensions can register only before us.
  on("session_shutdown", async (event, ctx) => {
    running.delete(THIS_FILE);
    const reasons = { new: "clear", resume: "resume", quit: ctx.mode === "tui" ? "prompt_input_exit" : "other" };
    const reason = reasons[event.reason] ?? "other";
    if (event.reason !== "reload") await fire(hooks, ctx, "SessionEnd", reason, { reason });
  });
  on("input", async ({ text, source, streamingBehavior }, ctx) => {
    if (source === "extension") return undefined;
    continuations = 0;
    const verdict = await fire(hooks, ctx, "UserPromptSubmit", "", { prompt: text });
    if (verdict.block) tell(ctx, `A hook blocked the prompt: ${verdict.block}`);
    if (verdict.block || verdict.halts) return { action: "handled" };
    send(verdict.context, { deliverAs: streamingBehavior ?? "nextTurn" });
  });
  on("agent_end", async ({ messages }, ctx) => {
    const last = messages.findLast((message) => message.role === "assistant");
    if (!last || ["aborted", "error"].includes(last.stopReason) || ctx.signal?.aborted) return;
    const fields = { stop_hook_active: continuations > 0, last_assistant_message: textOf(last.content) };
    const verdict = await fire(hooks, ctx, "Stop", "", fields);
    const feedback = verdict.halts ? "" : `${verdict.block}\n${verdict.context}`.trim();
    if (feedback && continuations < MOST_CONTINUATIONS) {
      continuations += 1;
      send(`Stop hook feedback:\n${feedback}`, { deliverAs: "followUp", triggerTurn: true });
      return;
    }
    if (feedback) tell(ctx, `A Stop hook sent the model back ${MOST_CONTINUATIONS} times, and is now overruled`);
    continuations = 0;
  });
  on("session_before_compact", async ({ reason, customInstructions }, ctx) => {
    const trigger = reason === "manual" ? "manual" : "auto";
    const fields = { trigger, custom_instructions: customInstructions ?? "" };
    const verdict = await fire(hooks, ctx, "PreCompact", trigger, fields);
    if (verdict.block) tell(ctx, `A hook blocked the compaction: ${verdict.block}`);
    return verdict.block ? { cancel: true } : undefined;
  });
  on("session_compact", (_event, ctx) => fireStart(ctx, "compact", { triggerTurn: false }));
}

export default function (pi) {
  const file = join(FOLDER, "hooks.json");
  const declared = existsSync(file) ? JSON.parse(readFileSync(file, "utf8").trim()) : {};
  const hooks = [];
  for (const [name, hook] of Object.entries(declared)) {
    try {
      hooks.push({ ...hook, name, pattern: matcherOf(hook.matcher) });
    } catch (error) {
      pi.on("session_start", (_event, ctx) => tell(ctx, `The hook ${name} is off: ${error.message}`));
    }
  }
  watchTools(pi, hooks);
  watchSession(pi, hooks);
  const lines = hooks.map((hook) => `${hook.name} (${hook.event}): ${hook.command}`);
  pi.registerCommand("hooks", {
    description: `Show the hooks: ${hooks.map((hook) => hook.name).join(", ")}`, // `reconcile verify` reads this.
    handler: (_arguments, ctx) => tell(ctx, lines.join("\n")),
  });
}
