"""Questions about state, live or checkpointed. Answers are plain values; NaN means null."""
