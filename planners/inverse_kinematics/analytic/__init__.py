"""What follows from the layout of an arm's axes, with no attempts: its reach, and its postures."""
