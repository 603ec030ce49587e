"""What each likelihood integrates out, drawn given the hypothesis. Each is written once, for every family."""
