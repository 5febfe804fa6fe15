# This workflow has not run yet.
name: Tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        versions:
          - {python: "3.11", dependencies: oldest}
          - {python: "3.x", dependencies: newest}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.versions.python }}
      - name: The README's test command
        env:
          BIN: ${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}
        run: |
          python -m venv .venv-test && .venv-test/$BIN/pip install -q -e ".[test]"
          # Afterwards, because the tests' own tools ask for a newer NumPy than they need.
          if [ ${{ matrix.versions.dependencies }} = oldest ]; then .venv-test/$BIN/pip install -q $(sh .ci/lowest); fi
          .venv-test/$BIN/pytest -q

  site:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.x"
      - run: pip install -q -e ".[docs]" && zensical build --strict
