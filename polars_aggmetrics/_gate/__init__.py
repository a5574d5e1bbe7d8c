"""The regression gate: rules, their verdicts, and JUnit XML."""
