"""Asks the engine about a copy of a cluster: explanations, simulations and previews of policies."""
