# A GitHub Actions workflow that gates each pull request against a baseline kept in the repository.
# Copy it to .github/workflows/. docs/guides/ci.md says what it needs.
name: Evals

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The baseline and the gate come from the target branch, so that a pull request cannot lower its own bar.
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: target
          sparse-checkout: evals
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install evalplane
        env:
          SOURCE: ${{ vars.EVALPLANE_SOURCE }}
        run: pip install "evalplane[judge] @ $SOURCE"

      - name: Score the change against the baseline
        env:
          MODEL: ${{ vars.MODEL }}
          LLM_URL: ${{ vars.LLM_URL }}
          LLM_KEY: ${{ secrets.LLM_KEY }}
        run: |
          evalplane run ./evals/support -m "$MODEL" --endpoint "$LLM_URL" --credentials env:LLM_KEY \
            --name pull-request --baseline target/evals/baseline.json --gate target/evals/gate.yaml \
            --summary summary.md --junit junit.xml

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        run: cat summary.md >> "$GITHUB_STEP_SUMMARY"

      # To make this run the next baseline, commit the file as evals/baseline.json.
      - name: Write the run to a file
        run: evalplane export pull-request --file baseline.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evals
          path: |
            baseline.json
            junit.xml
