"""The matrix of models by benchmarks, and the page that shows it."""
