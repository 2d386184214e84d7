schema: forge/benchmark/v1
name: handbook-rag
title: Handbook questions
category: rag
summary: Whether a RAG system finds the right passages of a handbook, and keeps to them.

runner: judge
suites: [questions]

metrics:
  - {key: faithfulness, label: Faithfulness, primary: true}
  - {key: hallucination_rate, label: Hallucination rate, direction: lower}
  - {key: context_recall, label: Context recall}
  - {key: context_precision, label: Context precision}
  - {key: answer_relevance, label: Answer relevance}
  - {key: answer_correctness, label: Answer correctness}
  - {key: token_f1, label: Token F1}
