# Copy this to .github/workflows/affect-model.yml, and set the three values under `env`.
# The job fails when the model is wrong on a Pi, is over a budget, or is worse than the baseline.
name: Affect model

on: [push, pull_request]

permissions:
  contents: read

env:
  AFFECTEDGE: ./tools/affectedge # your checkout of affectedge, or git+ and its URL
  RUN: models/run # what `affectedge build` wrote
  BASELINE: models/baseline.json # what `affectedge bench --json` printed, for the same targets

jobs:
  gate:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        target: [pi2, pi3, pi4, pi5]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/affectedge
          key: affectedge-${{ matrix.target }}
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install --yes qemu-user mmdebstrap debian-archive-keyring
          pip install "$AFFECTEDGE"
          pip install "affectedge[emulate]"
      - name: Hold the model to its budgets
        run: >-
          affectedge bench "$RUN" --target ${{ matrix.target }}
          --min-ccc 0.3 --max-kb 16 --max-instructions 5000 --baseline "$BASELINE"
          --junit results.xml --markdown "$GITHUB_STEP_SUMMARY" --json > results.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: affect-model-${{ matrix.target }}
          path: results.*
