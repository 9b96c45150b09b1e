"""What every other package shares: errors, options, signatures, lazy arrays and files."""
