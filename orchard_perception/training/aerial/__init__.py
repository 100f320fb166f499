"""Training and scoring the aerial models."""
