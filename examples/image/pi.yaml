apiVersion: 1
pi:
  version: "1.11.0"
  install: private
providers:
  anthropic:
    apiKey: {fromFile: /run/secrets/anthropic, later: true}   # mounted when the container runs
trust:
  /workspaces: true
