"""What every layer needs: errors, digests, the store, workers and tracking."""
