schema: forge/benchmark/v1
name: ifbench
title: IFBench
category: instruction-following
summary: 300 prompts with 58 kinds of unusual instruction that a program can check.
keywords: [instructions, format, generation]

runner: evalscope
suites: [ifbench]
generation:
  max_tokens: 16384
recorded:
  id_field: key

metrics:
  - key: prompt_level_loose:mean
    name: prompt_loose
    label: Prompts followed (loose)
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 提示级准确率（宽松）
  - key: inst_level_loose:weighted_mean
    name: instruction_loose
    label: Instructions followed (loose)
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 指令级准确率（宽松）
  - key: prompt_level_strict:mean
    name: prompt_strict
    label: Prompts followed (strict)
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 提示级准确率（严格）
  - key: inst_level_strict:weighted_mean
    name: instruction_strict
    label: Instructions followed (strict)
    direction: higher
    ratio: true
    i18n:
      zh:
        label: 指令级准确率（严格）

i18n:
  zh:
    title: IFBench 指令遵循
    summary: 300 条提示，包含 58 类少见且可由程序检验的指令。
