name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu that Qt supports, since the program runs on that glibc and newer ones.
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Test, lint and build
        if: runner.os == 'Linux'
        run: bash .ci/run
      - name: Build and self-test
        if: runner.os != 'Linux'
        run: python packaging/run.py bundle
      - uses: actions/upload-artifact@v4
        with:
          name: wormtrail-${{ runner.os }}
          path: dist/wormtrail-*
          if-no-files-found: error
          compression-level: 0
      - name: Test
        if: runner.os != 'Linux'
        run: python packaging/run.py test
