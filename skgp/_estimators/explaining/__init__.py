"""What each feature adds to a prediction."""
