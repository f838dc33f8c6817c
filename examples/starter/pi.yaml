# yaml-language-server: $schema=../../specs/profile.schema.json
apiVersion: 1
pi:
  version: "1.11.0"
  install: private              # side by side with any other pi; brings its own Node if needed
providers:
  local:                        # any OpenAI-compatible server; this is Ollama's address
    api: openai-chat
    baseUrl: http://localhost:11434/v1
    apiKey: ollama              # a dummy: pi hides a provider that has no key
    models:
      - qwen3:8b
      - {id: "gpt-oss:20b", reasoning: true, contextWindow: 131072}
models:
  default: local/gpt-oss:20b
  thinking: medium
settings:
  theme: dark
skills: [skills/*]
templates: [prompts/*.md]
subagents: [agents/*.md]        # skipped until npm:pi-subagents is among the packages
hooks:                          # skipped until you add `runHooks: true`
  check: {event: PreToolUse, command: ./check.sh}
ownership:
  settings/theme: default       # ours until you change it in pi
allow: [hooks, subagents]       # these skips do not fail --strict
