schema: forge/benchmark/v1
name: livecodebench
title: LiveCodeBench
category: code
summary: Contest problems from AtCoder, LeetCode and Codeforces, within a window of dates. A program must pass every test.
keywords: [code, python, contests, reasoning]

runner: livecodebench
suites: [code_generation]
extra_args: --start-date 2024-08-01 --end-date 2025-05-01
runs_code: true
recorded:
  answer_field: output_list.0

metrics:
  - key: passed
    name: pass_rate
    label: Programs that pass
    direction: higher
    ratio: true
    primary: true
    i18n:
      zh:
        label: 通过率

i18n:
  zh:
    title: LiveCodeBench 竞赛编程
    summary: 指定日期范围内 AtCoder、LeetCode 和 Codeforces 的竞赛题。程序须通过全部测试。
