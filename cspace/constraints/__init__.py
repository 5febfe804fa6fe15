"""What a pose must keep to, besides its margins and the joints' ranges."""
