"""Testing motions: conservative advancement and its bounds."""
