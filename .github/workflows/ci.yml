name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
        python: ["3.11", "3.15"]
        # Past 3.14 there is no Seatbelt, and a Mac has no other sandbox.
        exclude: [{os: macos-15, python: "3.15"}]
        include: [{os: macos-15, python: "3.14"}]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}

      # Before anything is changed, so that it meets the sandbox that a new user would.
      - name: The demo
        run: make demo

      - name: Let bubblewrap run
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Lint and tests
        if: runner.os == 'Linux'
        run: .ci/run

      - name: Lint and tests, without those that need Linux
        if: runner.os == 'macOS'
        run: make lint test
        env:
          CI: ""
