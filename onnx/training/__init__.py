"""Makes the bundled model: simulates FDG PET scans, trains a U-Net on them and exports it."""
