"""suvnode beside its peers, on one machine in one run. docs/speed.md has the latest figures."""
