name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --locked --out wheels
      - name: Try the wheel
        run: |
          pip install --no-index --find-links wheels gpulint
          gpulint check --exit-zero --format concise examples/decoder | grep thread-local-handle
      - name: Pack the binary with its completions
        env:
          NAME: gpulint-${{ matrix.target }}
        run: |
          mkdir -p dist "$NAME/completions"
          python -m zipfile --extract wheels/*.whl unpacked
          install -m 755 unpacked/*.data/scripts/gpulint* "$NAME"
          for shell in bash zsh fish powershell; do gpulint completions $shell > "$NAME/completions/gpulint.$shell"; done
          cp README.md gpulint.schema.json "$NAME"
          tar -czf "dist/$NAME.tar.gz" "$NAME"
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist/*

  extension:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: npm ci && npm run package
        working-directory: editors/vscode
      - uses: actions/upload-artifact@v6
        with:
          name: vscode
          path: editors/vscode/gpulint.vsix

  draft:
    if: github.ref_type == 'tag'
    needs: [build, extension]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*

  # Needs the repository variable PUBLISH_WHEELS, and this workflow as a trusted publisher of the package.
  publish:
    if: github.ref_type == 'tag' && vars.PUBLISH_WHEELS == 'true'
    needs: draft
    runs-on: ubuntu-24.04
    environment: wheels
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
