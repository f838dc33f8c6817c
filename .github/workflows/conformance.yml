# Compares our model of pi with its latest release, so that a change there is seen within a day.
name: conformance

on:
  schedule:
    - cron: "23 5 * * *"
  workflow_dispatch:
    inputs:
      pi:
        description: A release of pi
        default: latest

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make conformance SEEDS=2000
        env:
          PI: ${{ inputs.pi || 'latest' }}

  # The seeds and kill points that `make test` leaves out to stay short.
  every-case:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make test-long
