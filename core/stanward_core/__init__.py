"""Tables in, model families, diagnostics and storage."""
