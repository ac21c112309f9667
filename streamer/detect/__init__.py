"""From evidence to episodes and alerts."""
