"""The ways to make room. Each says what it could free, and which pods may go. The search does the rest."""
