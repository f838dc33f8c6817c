# Each person's own Ollama, and a gateway that the team shares. See docs/models.md.
apiVersion: 1

providers:
  # On loopback, so each machine gets the models that it has pulled.
  ollama:
    api: openai-chat
    baseUrl: http://localhost:11434/v1
    apiKey: ollama
    compat: {supportsStore: false, supportsDeveloperRole: false, maxTokensField: max_tokens}
    discover: true

  # `reconcile lock` pins this list, and `reconcile update` moves it.
  gateway:
    api: openai-chat
    baseUrl: https://llm.example.com/v1
    apiKey: $GATEWAY_KEY
    discover: {exclude: ["*-preview"]}
    models:
      - {id: big, name: Team default}   # Its context and cost still come from the gateway.

models:
  default: gateway/big
