"""`make bench-nights`: what AGORA and its peers save over a month of nightly runs, at measured runtimes."""
