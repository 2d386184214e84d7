schema: forge/benchmark/v1
name: ruler
title: RULER
category: long-context
summary: 13 synthetic tasks that find, trace and count things in a long context, at several lengths.
keywords: [long-context, retrieval, synthetic]

runner: lm-eval
suites: [ruler-all]
generation:
  chat: true
  max_tokens: 8192

metrics:
  - key: recall,none
    name: recall
    label: Recall
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 召回率

i18n:
  zh:
    title: RULER 长上下文
    summary: 13 项合成任务，在不同长度的上下文中查找、追踪和统计信息。
