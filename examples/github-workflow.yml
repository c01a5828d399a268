# Copy to .github/workflows/gpulint.yml, and put gpulint's repository and a commit in place of OWNER and COMMIT.
name: gpulint

on:
  push:
    branches: [main]
  pull_request:

permissions:
  actions: read # for the upload, in a private repository
  contents: read
  security-events: write

jobs:
  gpulint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/gpulint@COMMIT
        with:
          sarif-file: gpulint.sarif
      - uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: gpulint.sarif
          category: gpulint
