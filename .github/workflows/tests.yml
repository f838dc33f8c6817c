# The suite on Linux and macOS, and on Windows its portable part and the tests that are written for it.
name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: npm install --global --ignore-scripts "@earendil-works/pi-coding-agent@1.11.0"
      - run: python -m pip install . hypothesis pytest pytest-timeout
      - run: python -m pytest -q tests/windows --confcutdir=tests/windows
      - run: python -m pytest -q "@tests/windows/portable.txt"
        if: ${{ !cancelled() }}
