schema: forge/benchmark/v1
name: order-agent
title: Order agent
category: agents
summary: Whether an agent calls the right tools, and gets the job done.

runner: judge
suites: [tasks]

metrics:
  - {key: tool_call_f1, label: Tool calls (F1), primary: true}
  - {key: tool_schema_validity, label: Calls that fit the schema}
  - {key: trajectory_exact, label: Exact trajectory}
  - {key: trajectory_superset, label: Every needed step}
  - {key: goal_reached, label: Goal reached}
