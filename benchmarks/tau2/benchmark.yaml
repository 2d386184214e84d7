schema: forge/benchmark/v1
name: tau2
title: τ²-bench
category: agents
summary: 278 customer-service tasks in airline, retail and telecom, with tools. The run's judge plays the customer.
keywords: [agents, tools, multi-turn, function-calling]

runner: inspect
suites: [tau2_airline, tau2_retail, tau2_telecom]
extra_args: [--max-steps, "100", --max-samples, "32"]
generation:
  temperature: 0
  max_tokens: 8192

metrics:
  - key: accuracy
    name: accuracy
    label: Tasks solved
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 任务完成率

i18n:
  zh:
    title: τ²-bench 客服智能体
    summary: 航空、零售和电信领域的 278 个客服任务，需要调用工具。顾客由本次运行的评审模型扮演。
