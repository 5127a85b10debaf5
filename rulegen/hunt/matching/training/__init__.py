"""Making weights from logs: sampled pairs, word vectors, the network, and thresholds."""
