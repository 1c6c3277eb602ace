# Copy this file to .github/workflows in a project that has opdiff among its dependencies.
name: opdiff

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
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
      - uses: ./node_modules/opdiff/ci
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
      - uses: ./node_modules/opdiff/ci
        with:
          merge: ${{ runner.temp }}/shards
