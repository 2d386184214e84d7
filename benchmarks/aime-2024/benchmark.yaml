schema: forge/benchmark/v1
name: aime-2024
title: AIME 2024
category: math
summary: The 30 problems of the 2024 American Invitational Mathematics Examination, each answered 8 times.
keywords: [math, reasoning, competition]

runner: lm-eval
suites: [aime-2024]
pass_at: [2, 4]
generation:
  chat: true
  max_tokens: 30000
  temperature: 1.0
  repeats: 8
recorded:
  answer_field: output
  id_field: problem

metrics:
  - key: accuracy,boxed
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
    title: AIME 2024 数学邀请赛
    summary: 2024 年美国数学邀请赛的 30 道题，每题作答 8 次。
