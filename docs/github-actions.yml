# Copy this to .github/workflows/treadle.yml. It needs the secret ANTHROPIC_API_KEY, and the variable
# INSTALL_FROM: what pip installs treadle from, such as git+https://HOST/OWNER/treadle@COMMIT.
name: treadle

on:
  workflow_dispatch:
    inputs:
      goal:
        description: What you want, in a sentence
        required: true

permissions:
  contents: write

concurrency: treadle

jobs:
  do:
    runs-on: ubuntu-24.04
    # Longer than the run's own cap, so that there is time to report and push.
    timeout-minutes: 90
    env:
      RUN: ci-${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      - name: Let bubblewrap run
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install treadle
        env:
          INSTALL_FROM: ${{ vars.INSTALL_FROM }}
        run: |
          python -m venv "$RUNNER_TEMP/treadle"
          "$RUNNER_TEMP/treadle/bin/pip" install --quiet "${INSTALL_FROM:?Set this variable in the repository.}"
          # Only the command goes on the path, so that the checks keep the project's Python.
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP/treadle/bin/treadle" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      - name: Do the job
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GOAL: ${{ inputs.goal }}
        # With exec, cancelling the job kills the run.
        run: exec treadle do --id "$RUN" --max-cost-usd 10 --max-wall-clock-hours 1 -- "$GOAL"

      - name: Push the branch, finished or not
        if: always()
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git rev-parse --quiet --verify "refs/heads/treadle/$RUN"; then
            git -c credential.helper='!gh auth git-credential' push origin "treadle/$RUN"
          fi

      - name: Report
        if: always()
        run: treadle report "$RUN" --markdown --output - >> "$GITHUB_STEP_SUMMARY"
