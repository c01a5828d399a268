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
    - id: download
      name: Download the release's binary
      shell: bash
      env:
        RELEASE: ${{ github.server_url }}/${{ github.action_repository }}/releases/download/${{ github.action_ref }}
      run: |
        case "$RUNNER_OS $RUNNER_ARCH" in
          "Linux X64") name=gpulint-x86_64-unknown-linux-gnu ;;
          "Linux ARM64") name=gpulint-aarch64-unknown-linux-gnu ;;
          "macOS ARM64") name=gpulint-aarch64-apple-darwin ;;
          "Windows X64") name=gpulint-x86_64-pc-windows-msvc ;;
          *) exit 0 ;;
        esac
        mkdir -p "$RUNNER_TEMP/gpulint/bin"
        cd "$RUNNER_TEMP/gpulint/bin"
        # A commit or a branch has no release, and an old runner may not be able to run one.
        if curl --fail --silent --location --retry 2 "$RELEASE/$name.tar.gz" | tar -xzf - --strip-components=1 2>/dev/null &&
          ./gpulint --version; then
          echo "found=true" >> "$GITHUB_OUTPUT"
        else
          rm -f gpulint gpulint.exe
        fi
    - id: source
      name: Identify the source
      if: steps.download.outputs.found != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find Cargo.toml Cargo.lock crates rules -type f -print0 | sort -z | xargs -0 cat | git hash-object --stdin)
        # A build needs the glibc of the image that made it.
        libc=$(getconf GNU_LIBC_VERSION 2>/dev/null | tr ' ' - || true)
        echo "key=gpulint-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-}-$libc-$hash" >> "$GITHUB_OUTPUT"
    - id: cache
      if: steps.download.outputs.found != 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/gpulint
        key: ${{ steps.source.outputs.key }}
    - id: build
      name: Build gpulint
      if: steps.download.outputs.found != 'true' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      # Away from the checkout, whose rust-toolchain.toml would choose the compiler.
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --path . --root "$RUNNER_TEMP/gpulint"
    # Saved before the check, since a job that fails saves nothing at its end.
    - if: steps.build.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/gpulint
        key: ${{ steps.source.outputs.key }}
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
