"""trace_layout: running a checkpoint converter with names in place of its tensors."""
