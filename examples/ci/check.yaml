# For .github/workflows/ of a repository of manifests. Findings appear on the pull request, at their lines.
name: lanyard
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  security-events: write
env:
  # The image that you built for the cluster, so that CI and admission agree.
  IMAGE: registry.example.com/lanyard:0.3.0
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Check the manifests
        run: >-
          docker run --rm --network none --volume "$PWD:/repository:ro" --workdir /repository "$IMAGE"
          check --policies policies --fail-on warning --output sarif . > "$RUNNER_TEMP/lanyard.sarif"
      - name: Upload the findings, also when the check has failed
        if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/lanyard.sarif
          category: lanyard
