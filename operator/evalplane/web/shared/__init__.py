"""The page as a service of a cluster: people sign in, and each sees the namespaces that are theirs to read."""
