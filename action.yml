name: gpulint
description: Finds lifetime bugs of GPU resources in C, C++, CUDA, HIP, Python and Rust
branding:
  icon: cpu
  color: green

inputs:
  paths:
    description: Files and folders to report on, one on each line
    default: .
  args:
    description: More flags for `gpulint check`, separated by spaces
    default: ""
  sarif-file:
    description: Write SARIF to this file and pass whatever is found, instead of annotating and failing
    default: ""

runs:
  using: composite
  steps:
    - id: source
      name: Identify the source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find Cargo.toml Cargo.lock crates rules -type f -print0 | sort -z | xargs -0 cat | git hash-object --stdin)
        echo "hash=$hash" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/gpulint
        key: gpulint-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - name: Build gpulint
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      # Away from the checkout, whose rust-toolchain.toml would choose the compiler.
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --path . --root "$RUNNER_TEMP/gpulint"
    - id: check
      name: Check
      shell: bash
      # Inputs pass through the environment, so that the shell never runs them.
      env:
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        set -f
        command=("$RUNNER_TEMP/gpulint/bin/gpulint" check $ARGS)
        if [ -n "$SARIF_FILE" ]; then
          command+=(--format=sarif "--output=$SARIF_FILE" --exit-zero)
        else
          command+=(--format=github)
        fi
        IFS=$'\n'
        "${command[@]}" -- $PATHS
