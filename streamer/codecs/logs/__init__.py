"""Log lines: access logs, logfmt, any pattern, and the wrappers that containers put on them."""
