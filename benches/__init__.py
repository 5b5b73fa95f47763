"""suvnode beside its peers, on one machine in one run. docs/performance.md has the latest figures."""
