"""From edges to pins to digests: cycles, effects, minimum trust and the lockfile."""
