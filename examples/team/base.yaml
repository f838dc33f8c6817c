# yaml-language-server: $schema=../../specs/profile.schema.json
# What every machine of the team has. laptop.yaml and server.yaml extend it.
apiVersion: 1
pi:
  version: "1.11.0"             # prove the next one first: reconcile verify --pi VERSION
  install: private
providers:
  gateway:
    api: openai-chat
    baseUrl: https://llm.example.com/v1
    apiKey: {fromEnv: GATEWAY_KEY, hint: "ask the platform team for a key"}
    models:
      - small
      - id: big
        reasoning: true
        contextWindow: 262144
        # pi's levels in the gateway's words; null takes a level away
        thinkingLevelMap: {minimal: null, low: low, medium: medium, high: high, xhigh: max}
models:
  default: gateway/big
  thinking: high
packages:
  - npm:pi-web-access@0.28.0
  - npm:pi-subagents@0.88.1
patches:                        # comes back after a reinstall; fails loudly when the pin moves
  - {package: "npm:pi-web-access", version: "0.28.0", file: patches/one-fetch-at-a-time.patch}
extensions: [extensions/*.ts]
skills: [skills/*]
templates: [prompts/*.md]
subagents: [agents/*.md]
instructions:
  agents: [instructions.md]
  block: true                   # the rest of AGENTS.md stays each person's own
files:
  ~/.pi/web-search.json:        # with a moved agent directory, pi-web-access reads it from there instead
    merge: {workflow: none}
  ~/.local/bin/changes-since-tag: {source: scripts/changes-since-tag}
