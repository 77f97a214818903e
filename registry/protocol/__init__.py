"""What both sides share: the log's formats, the wire, and their verification. No I/O."""
