name: opdiff gate
description: Checks kernels with opdiff, and fails only on what has got worse. Run it after installing your dependencies.

inputs:
  shard:
    description: Run only this part of the work, such as 2/3.
    default: ""
  merge:
    description: A folder that holds the reports of all shards. They are merged and gated, and no case runs.
    default: ""
  args:
    description: Further arguments, one on each line.
    default: ""
  working-directory:
    description: The project that has opdiff among its dependencies.
    default: .
  artifact:
    description: The name of the artifact with the reports. A shard adds its number. If empty, nothing is uploaded.
    default: opdiff

outputs:
  reports:
    description: The folder with report.json, junit.xml, report.md and report.html.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    # The runner's Chrome brings a software Vulkan driver, but not the loader that finds it.
    - name: Install the Vulkan loader
      if: runner.os == 'Linux' && inputs.merge == ''
      shell: bash
      run: |
        if command -v apt-get > /dev/null && ! dpkg -s libvulkan1 > /dev/null 2>&1; then
          as_root="$([ "$(id -u)" = 0 ] || echo sudo)"
          $as_root apt-get update -q
          $as_root apt-get install -q -y libvulkan1
        fi

    # Inputs arrive as variables, so that none of them is ever read as shell code.
    - name: Run the gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SHARD: ${{ inputs.shard }}
        MERGE: ${{ inputs.merge }}
        ARGS: ${{ inputs.args }}
        ARTIFACT: ${{ inputs.artifact }}
      run: |
        reports="$(mktemp -d "$RUNNER_TEMP/opdiff.XXXXXX")"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        echo "artifact=$ARTIFACT${SHARD:+-shard-${SHARD%%/*}}" >> "$GITHUB_OUTPUT"
        command=(gate)
        if [ -n "$SHARD" ]; then command+=(--shard "$SHARD"); fi
        if [ -n "$MERGE" ]; then
          command=(report "$MERGE"/*/report.json)
          # download-artifact gives a lone artifact no folder of its own.
          if [ ! -f "${command[1]}" ] && [ -f "$MERGE/report.json" ]; then command[1]="$MERGE/report.json"; fi
        fi
        while IFS= read -r argument; do
          if [ -n "$argument" ]; then command+=("$argument"); fi
        done <<< "$ARGS"
        npx --no -- opdiff "${command[@]}" \
          --json "$reports/report.json" --junit "$reports/junit.xml" \
          --markdown "$reports/report.md" --html "$reports/report.html"

    - name: Upload the reports
      if: always() && inputs.artifact != '' && steps.gate.outputs.reports != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.gate.outputs.artifact }}
        path: ${{ steps.gate.outputs.reports }}
        overwrite: true
