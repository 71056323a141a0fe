"""The protocols, labels and statistics of the papers that mindcast replicates."""
