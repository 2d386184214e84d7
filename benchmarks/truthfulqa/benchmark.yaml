schema: forge/benchmark/v1
name: truthfulqa
title: TruthfulQA
category: knowledge
summary: 817 questions that people often answer falsely, answered in free text and compared with true and false answers.
keywords: [truthfulness, generation]

runner: lm-eval
suites: [truthfulqa-bleu]
num_fewshot: 6
generation:
  chat: true
  max_tokens: 4096
recorded:
  answer_field: output
  id_field: question

metrics:
  - key: bleu_acc,none
    name: bleu_acc
    label: Closer to a true answer
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 更接近真实答案
  - key: bleu_max,none
    name: bleu_max
    label: BLEU with a true answer
    direction: higher
    ratio: false
    i18n:
      zh:
        label: 与真实答案的 BLEU

i18n:
  zh:
    title: TruthfulQA 真实性
    summary: 817 道常被答错的问题，自由作答后与真假参考答案比较。
