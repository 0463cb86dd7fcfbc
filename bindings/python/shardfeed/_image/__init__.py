"""Native image decoding."""
