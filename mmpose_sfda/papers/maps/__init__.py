"""MAPS (Ding et al., 2023): source-free adaptation by mixup and self-paced selection."""
