schema: forge/benchmark/v1
name: gpqa-diamond
title: GPQA Diamond
category: knowledge
summary: 198 four-choice questions in biology, physics and chemistry that experts wrote to be hard to look up.
keywords: [science, reasoning, multiple-choice]

runner: lm-eval
suites: [gpqa-diamond]
confidential: true
generation:
  chat: true
  max_tokens: 30000
  temperature: 0.5
  repeats: 4

metrics:
  - key: accuracy,strict
    name: accuracy
    label: Accuracy
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 准确率
  - key: accuracy,lenient
    name: accuracy_lenient
    label: Accuracy (any format)
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 准确率（不限格式）

i18n:
  zh:
    title: GPQA Diamond 研究生科学题
    summary: 198 道由专家编写的生物、物理和化学四选一难题。
