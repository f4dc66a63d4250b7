"""Stan programs, one per model, and the functions that they include."""
