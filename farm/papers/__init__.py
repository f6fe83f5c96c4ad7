"""The methods of the two papers, and the baselines that they compare with."""
