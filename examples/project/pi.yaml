# What this repository's .pi should be. After a change, run `reconcile --project` and commit the result.
apiVersion: 1
scope: project
pi: {version: "1.11.0"}

settings:
  compaction: {reserveTokens: 32768}

skills: [pi-sources/skills/*]
templates: [pi-sources/prompts/*.md]

instructions:
  agents: [{content: "Run `make test` before you say that a change is done."}]
  block: true  # The rest of AGENTS.md is edited by hand.

mcp:
  docs: {url: "https://docs.example.com/mcp", headers: {Authorization: "Bearer $DOCS_TOKEN"}}
