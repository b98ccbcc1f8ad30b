"""This package reads log files into sessions. Start at `reader.read_log`."""
