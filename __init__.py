"""Play-test logs in, a small and verified player-affect model out."""
