name: Wheel

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2

  wheel:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r scripts/requirements-wheel.txt
      - run: scripts/wheel
      - name: Profile an example with the installed wheel
        run: |
          pip install target/wheels/*.whl
          cd "$RUNNER_TEMP"
          coresample run "$GITHUB_WORKSPACE/examples/layers/main.py"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.arch }}
          path: target/wheels/*.whl
          if-no-files-found: error
