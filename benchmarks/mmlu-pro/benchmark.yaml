schema: forge/benchmark/v1
name: mmlu-pro
title: MMLU-Pro
category: knowledge
summary: 12,032 questions with up to ten choices in 14 subjects, answered after reasoning.
keywords: [knowledge, reasoning, multiple-choice]

runner: lm-eval
suites: [mmlu-pro]
num_fewshot: 5
extra_args: [--fewshot_as_multiturn, "false"]
generation:
  chat: true
  max_tokens: 8192
recorded:
  answer_field: output
  id_field: question_id

metrics:
  - key: accuracy,letter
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
    title: MMLU-Pro 多学科推理
    summary: 14 个学科的 12,032 道题，每题最多十个选项，先推理后作答。
