"""What tracing is in any framework: formulas for values, and the manifest that says them."""
