"""From predictions to typed results: cross-validation, comparison, scoring and diagnostics."""
