"""What the networks and the patterns share: each event predicts the asset's next daily returns, and these add up."""
