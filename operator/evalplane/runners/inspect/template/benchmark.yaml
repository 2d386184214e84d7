name: __NAME__
title: __NAME__
summary: An Inspect task with one tool. Replace it with your own.

runner: inspect
suites: [task.py]
runs_code: true

metrics:
  - {key: accuracy, label: Accuracy, primary: true}
