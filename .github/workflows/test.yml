name: Test

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
            packages: binutils-aarch64-linux-gnu gcc-multilib
          - runner: ubuntu-24.04-arm
            packages: binutils-x86-64-linux-gnu
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # The last one is the default, and the tests find them all.
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.8
            3.9
            3.10
            3.11
            3.13
            3.12
      - uses: mamba-org/setup-micromamba@v2
      - name: Install compilers and the readers of exports
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends bubblewrap libjemalloc2 libtcmalloc-minimal4 \
            ${{ matrix.packages }} dwz gfortran graphviz libc6-dbg libopenmpi-dev \
            musl-tools openmpi-bin poppler-utils pypy3 pypy3-dev python3-dbg python3-dev qpdf valgrind
      - name: Allow perf events and user namespaces, as other distributions do
        run: sudo sysctl kernel.perf_event_paranoid=2 kernel.apparmor_restrict_unprivileged_userns=0
      - run: CORESAMPLE_TEST_PYTHONS="$RUNNER_TOOL_CACHE/Python/*/*/bin/python" scripts/test
      - run: scripts/lint
