"""What the verbs share: the parts that one command has open, and the steps that several take."""
