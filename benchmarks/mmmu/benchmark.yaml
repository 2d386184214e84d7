schema: forge/benchmark/v1
name: mmmu
title: MMMU
category: multimodal
summary: 900 college questions about charts, diagrams and other images, in 30 subjects.
keywords: [images, knowledge, multiple-choice]

runner: lm-eval
suites: [mmmu-val]
generation:
  chat: true
  max_tokens: 8192
recorded:
  answer_field: response

metrics:
  - key: accuracy,parsed
    name: accuracy
    label: Accuracy
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 准确率

i18n:
  zh:
    title: MMMU 多模态理解
    summary: 30 个学科的 900 道大学图文题。
