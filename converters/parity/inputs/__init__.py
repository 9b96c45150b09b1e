"""Makes the cases on which two models are compared: made up, or from the user's data."""
