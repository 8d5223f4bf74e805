"""trace: running a model's init code with formulas in place of its random values."""
