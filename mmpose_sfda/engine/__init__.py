"""Loops, budgets, checkpoints, optimisers and fast execution. It knows no method."""
