schema: forge/benchmark/v1
name: bfcl
title: BFCL (single turn)
category: agents
summary: 3,641 requests with tools on offer. The model must make the right calls, or none where no tool fits.
keywords: [tools, function-calling, agents]

runner: bfcl
suites: [single_turn]

metrics:
  - key: accuracy
    name: accuracy
    label: Accuracy, of all problems
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 准确率（全部题目）
  - key: non_live
    name: non_live
    label: Non-live accuracy
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 准确率（非实测题）
  - key: live
    name: live
    label: Live accuracy
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 准确率（实测题）
  - key: accuracy_strict
    name: accuracy_strict
    label: Accuracy, where no reply is no refusal
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 准确率（空回答或截断不算拒绝调用）

i18n:
  zh:
    title: BFCL 函数调用（单轮）
    summary: 3,641 条附带工具的请求。模型须发出正确的调用；没有合适的工具时则不应调用。
