"""The benchmark study: agents and tuned heuristics on the environments' tasks."""
