schema: forge/benchmark/v1
name: judge-check
title: Judge check
category: judges
summary: Whether the judge still prefers the answers that the labels do.

runner: judge
suites: [calibration]

metrics:
  - {key: agreement, label: Agreement, primary: true, minimum: 0.8}
  - {key: kappa, label: Kappa}
  - {key: position_bias, label: Changes with the order, direction: lower}
  - {key: self_consistency, label: Self-consistency}
