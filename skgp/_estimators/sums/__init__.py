"""The estimators whose model is a weighted sum of terms."""
