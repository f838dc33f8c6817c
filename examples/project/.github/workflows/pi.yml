# Replace OWNER/pi-reconciler@REF with your copy of pi-reconciler and a tag or commit of it.
name: pi setup

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  # The committed .pi matches the profile. This needs no pi, and runs none of the project's code.
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/pi-reconciler@REF
        with:
          command: check
          strict: true
          locked: true

  # pi loads all of it. This runs the project's packages and extensions.
  verify:
    needs: check
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/pi-reconciler@REF
        with:
          command: verify
          project: true
