apiVersion: evalplane.dev/v1alpha1
kind: Rubric
metadata: {name: example.response-quality}
spec:
  criteria: >
    The answer solves the customer's problem, or says what is needed to solve it. It agrees with the reference where
    there is one, promises nothing that the shop has not, and is short, polite and in the customer's language.
  descriptions:
    excellent: Right and complete, with nothing to change.
    good: Right, with a small omission or some padding.
    fair: Partly right, or the customer must ask again.
    poor: Wrong, beside the point, or a promise that the shop has not made.
