# Replace OWNER/pi-reconciler@REF with your copy of pi-reconciler and a tag or commit of it.
name: pi profile

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/pi-reconciler@REF
        with:
          command: validate
          strict: true
          locked: true

  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    concurrency: plan-${{ github.ref }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0          # the plan starts from the base commit
          persist-credentials: false
      - name: Everyone
        uses: OWNER/pi-reconciler@REF
        with:
          command: plan
      - name: Build machines
        if: ${{ !cancelled() }}
        uses: OWNER/pi-reconciler@REF
        with:
          command: plan
          host: build-1

  # This runs the profile's packages and extensions, so it has a job of its own, with no write access.
  verify:
    needs: validate
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/pi-reconciler@REF
        with:
          command: verify
