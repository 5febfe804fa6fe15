"""How far, in metres, an arm is from the path that it was commanded along."""
