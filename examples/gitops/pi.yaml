apiVersion: 1
pi:
  version: "1.11.0"
  install: private
providers:
  gateway:
    api: openai-chat
    baseUrl: https://llm.example.com/v1
    apiKey: {fromEnv: GATEWAY_KEY, hint: "ask the platform team"}   # CI needs no key
    models:
      - small
      - {id: big, reasoning: true, contextWindow: 262144}
models:
  default: gateway/big
  thinking: high
skills: [skills/*]
templates: [prompts/*.md]
ownership:
  models/thinking: default      # a starting point, which each person may change
overlays:
  - when: {host: "build-*"}
    models: {default: gateway/small}
