name: checks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", script: .ci/run }
          - { python: "3.11", script: ci/test-oldest }
          - { python: "3.13", script: ci/test-python-3.13 }
          - { python: "3.12", script: ci/test-bounds }
          - { python: "3.12", script: ci/test-clang }
    name: ${{ matrix.script }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # ci/test-released-examples reads an earlier commit
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: ${{ matrix.script }}
