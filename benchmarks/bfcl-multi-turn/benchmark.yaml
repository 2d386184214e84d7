schema: forge/benchmark/v1
name: bfcl-multi-turn
title: BFCL (multi-turn)
category: agents
summary: 800 conversations in which the model's calls must bring simulated systems to the right state, turn after turn.
keywords: [tools, function-calling, agents, multi-turn]

runner: bfcl
suites: [multi_turn]
runs_code: true

metrics:
  - key: accuracy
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
    title: BFCL 函数调用（多轮）
    summary: 800 段对话。模型的调用须在每一轮都使模拟系统达到正确的状态。
