# Copy to .github/workflows/nightly.yml. It needs a runner of your own with at least 4 GPUs, on which
# your project and ranksim build.
name: nightly
on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
jobs:
  validate:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: C++ scenarios and saved cases on NCCL
        run: |
          cmake -S . -B build && cmake --build build
          build/my_runner validate --backend nccl --random 1000 --junit reports/cpp.xml
      - name: Python checks on NCCL
        if: ${{ !cancelled() }}
        run: pytest --ranksim-backend nccl --ranksim-seed "$GITHUB_RUN_NUMBER" --junitxml reports/python.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ranksim
          include-hidden-files: true
          path: |
            reports
            .ranksim
