"""HL7 messages, observations and lab scores."""
