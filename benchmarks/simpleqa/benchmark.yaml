schema: forge/benchmark/v1
name: simpleqa
title: SimpleQA
category: knowledge
summary: 4,326 short questions with one verifiable answer, graded by a judge as correct, incorrect or not attempted.
keywords: [factuality, hallucination, judge]

runner: judge
suites: [openai-simpleqa]
generation:
  chat: true
  max_tokens: 8192
recorded:
  answer_field: predicted_answer
  id_field: problem

metrics:
  - key: simpleqa_correct
    name: correct
    label: Correct
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 正确
  - key: simpleqa_f_score
    name: f_score
    label: F score
    direction: higher
    ratio: true
    i18n:
      zh:
        label: F 值
  - key: simpleqa_correct_given_attempted
    name: correct_given_attempted
    label: Correct when attempted
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 作答时的正确率
  - key: simpleqa_incorrect
    name: incorrect
    label: Incorrect
    direction: lower
    ratio: true
    i18n:
      zh:
        label: 错误
  - key: simpleqa_not_attempted
    name: not_attempted
    label: Not attempted
    direction: neutral
    ratio: true
    i18n:
      zh:
        label: 未作答

i18n:
  zh:
    title: SimpleQA 事实问答
    summary: 4,326 道答案唯一的简短事实题，由评审模型判为正确、错误或未作答。
