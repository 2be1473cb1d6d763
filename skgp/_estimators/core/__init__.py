"""What every estimator shares: parameters, the run loop, results and storage."""
