# The shard and gate jobs are those of ci/workflow.yml, with the action of this checkout. A test keeps them alike.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 20
          cache: npm
      - run: sudo apt-get update -q && sudo apt-get install -q -y libvulkan1
      - name: Install PyTorch
        run: >
          "$CONDA/bin/conda" create -q -y -p "$RUNNER_TEMP/pytorch" --override-channels -c conda-forge
          python=3.12 pytorch-cpu numpy pytest pip setuptools
      # The image has Rust. Without it, the tests of the crate would skip.
      - run: cargo --version
      - run: npm ci
      - run: npm test
        env:
          OPDIFF_TORCH_PYTHON: ${{ runner.temp }}/pytorch/bin/python

  # The gate as users run it: through the action, in shards.
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 20
          cache: npm
      - run: npm ci
      - uses: ./ci
        with:
          shard: ${{ matrix.shard }}/3

  gate:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 20
          cache: npm
      - run: npm ci
      - uses: actions/download-artifact@v8
        with:
          pattern: opdiff-shard-*
          path: ${{ runner.temp }}/shards
      - uses: ./ci
        with:
          merge: ${{ runner.temp }}/shards
